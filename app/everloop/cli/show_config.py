"""`everloop config`: prints every setting and model provider, and where its value came from."""

import os
import sys

from everloop import settings
from everloop.cli.env_file import EnvFile
from everloop.config import load as load_config
from everloop.domain.secrets import MASK
from everloop.providers.endpoints import LOCAL_URLS, SETUP_VARIABLES, find_endpoints


def show_config(env_file: EnvFile | None) -> None:
    loaded = settings.load()
    from_file = env_file.used if env_file else []
    if env_file:
        print(f"Settings: {env_file.summary}\n")
    for variable, value, source, meaning in loaded.rows(from_file):
        print(f"{variable}={value}\n    {meaning} ({source})")
    config = load_config(loaded.config)
    # Plugins are not imported here, so a provider with no address is taken to be one of theirs.
    from_plugins = (
        [name for name, options in config.providers.items() if not options.base_url]
        if loaded.plugins or config.plugins
        else []
    )
    from_plugins = [name for name in from_plugins if name not in (*SETUP_VARIABLES, *LOCAL_URLS)]
    for name, endpoint in find_endpoints(config, os.environ, from_plugins).items():
        print(f"{name.upper()}_BASE_URL={settings.without_password(endpoint.base_url)}")
        origin = settings.source([f"{name.upper()}_API_KEY", f"{name.upper()}_BASE_URL"], from_file)
        print(f"{name.upper()}_API_KEY={MASK if endpoint.api_key else ''}")
        print(f"    The provider {name} ({origin})" if origin else f"    The provider {name}")
    for variable in settings.unknown_variables():
        print(f"{variable} is set, and is not a setting.", file=sys.stderr)
