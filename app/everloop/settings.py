"""The settings of a process, which are read from `EVERLOOP_` environment variables."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict
from yarl import URL

from everloop.config import load as load_config
from everloop.domain.errors import SetupError
from everloop.domain.pool import DEFAULT_POOL, Pool
from everloop.domain.secrets import MASK
from everloop.setting_names import intended_setting

DEMO_MODEL = "demo"


def _normalise_postgres_url(secret: SecretStr) -> SecretStr:
    scheme, separator, rest = secret.get_secret_value().partition("://")
    if not separator or scheme.partition("+")[0].lower() not in ("postgres", "postgresql"):
        raise ValueError("give a URL such as postgres://user:password@host:5432/database")
    return SecretStr(f"postgresql://{rest}")


def _normalise_valkey_url(secret: SecretStr) -> SecretStr:
    scheme, separator, rest = secret.get_secret_value().partition("://")
    if not separator or scheme.lower() not in ("valkey", "valkeys", "redis", "rediss"):
        raise ValueError("give a URL such as valkey://host:6379 or rediss://:password@host:6379")
    return SecretStr(f"{scheme.lower()}://{rest}")


def _check_host_and_port(text: str) -> str:
    if not (found := re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", text)) or int(found[1]) > 65535:
        raise ValueError("give a host and a port, such as temporal:7233")
    return text


def _split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _parse_network(value: Any) -> bool | list[str]:
    """Return a value such as `true` or `off` as a bool, and anything else as a list of hosts."""
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(value.strip() if isinstance(value, str) else value)
    hosts = [entry.lower().rstrip(".") for entry in _split_commas(value)]
    for entry in hosts:
        found = re.fullmatch(r"(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*(?::([1-9][0-9]{0,4}))?", entry)
        if not found or int(found[1] or 0) > 65535 or entry in ("true", "false"):
            raise ValueError(
                f"{entry!r} is not a host. Give true, false, or a list such as pypi.org,*.npmjs.org,git:8443"
            )
    return hosts or False


def normalise_origin(text: str) -> str:
    """Return an origin as browsers write it in the `Origin` header."""
    url = URL(text)
    if not (url.scheme and url.host) or "*" in text or url.user or url.path_qs != "/" or url.fragment:
        raise ValueError(f"{text!r} is not an origin such as https://app.example or http://localhost:5173")
    return str(url.origin())


def _normalise_public_url(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query_string or url.fragment:
        raise ValueError("give an address such as https://agents.example or https://app.example/everloop")
    return str(url).rstrip("/")


PostgresUrl = Annotated[SecretStr, AfterValidator(_normalise_postgres_url)]
CommaSeparated = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
RetryDelays = Annotated[list[Annotated[float, Field(ge=0, le=30 * 86400)]], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    """Every setting. The field `lease_seconds` is read from `EVERLOOP_LEASE_SECONDS`, and so on."""

    model_config = SettingsConfigDict(env_prefix="EVERLOOP_", env_ignore_empty=True, frozen=True)

    database_url: PostgresUrl | None = Field(
        None,
        validation_alias=AliasChoices("EVERLOOP_DATABASE_URL", "DATABASE_URL"),
        description="A Postgres URL. If it is unset, the embedded Postgres is used",
    )
    database_required: bool = Field(
        False, description="Whether to refuse to start without a database URL, in place of using the embedded Postgres"
    )
    database_pool_size: int = Field(
        10,
        ge=2,
        le=1000,
        description="Database connections for each process, besides those for LISTEN, leases and checks",
    )
    database_pooled: bool = Field(False, description="Whether the database URL points to a pooler in transaction mode")
    database_listen_url: PostgresUrl | None = Field(
        None, description="A direct Postgres URL that bypasses the pooler, for LISTEN"
    )
    data_dir: Path = Field(
        user_data_path("everloop"), description="The folder that holds the embedded database and workspaces"
    )
    postgres_bin: Path | None = Field(None, description="The folder of Postgres programs for the embedded database")
    dotenv: Literal["on", "off"] = Field("on", description="Whether ./.env is read")
    config: Path | None = Field(
        None, description="The file of providers, model aliases and agents. By default ./everloop.toml"
    )
    model: str | None = Field(None, description="The model for agents that do not name one")
    model_timeout_seconds: float = Field(300, gt=0, description="How long to wait for a model's first token")
    model_stall_seconds: float = Field(120, gt=0, description="How long to wait for the next part of a model's reply")
    model_retries: int = Field(
        3, ge=0, le=20, description="How many times a model call is retried after a temporary error"
    )
    model_retry_seconds: float = Field(
        0.5, ge=0, le=60, description="The wait before the first retry of a model call. It doubles each time"
    )
    tool_retry_seconds: float = Field(
        1, ge=0, le=60, description="The wait before the first retry of a workflow's tool node. It doubles each time"
    )
    outage_wait_seconds: float = Field(
        14400, ge=0, le=30 * 86400, description="How long a send waits for a provider that is out. With 0 it fails"
    )
    outage_retry_seconds: float = Field(
        2, ge=0.01, le=300, description="The wait between tries of a model that is out, for all its sends together"
    )
    plugins: CommaSeparated = Field([], description="Comma-separated plugins to load, as module names or .py files")
    api_key: SecretStr | None = Field(
        None, description="The admin key. If it is unset, no key is needed and only loopback is served"
    )
    secret_key: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_commas)] = Field(
        [], description="The key that encrypts stored secrets. To rotate it, set it to NEW,OLD"
    )
    outbound_allow: CommaSeparated = Field(
        [], description="Comma-separated private hosts or address ranges that tools may reach"
    )
    workspace: bool = Field(False, description="Whether agents may have the workspace tools")
    workspace_dir: Path | None = Field(None, description="Where workspaces live. By default in the data folder")
    workspace_sandbox: str = Field(
        "bubblewrap", description="The sandbox for commands: bubblewrap, a plugin's, or off for none"
    )
    workspace_network: Annotated[bool | list[str], NoDecode, BeforeValidator(_parse_network)] = Field(
        False, description="Comma-separated hosts that commands may reach, or true for this machine's whole network"
    )
    workspace_read_only: CommaSeparated = Field([], description="Comma-separated extra paths that commands may read")
    workspace_seconds: float = Field(300, gt=0, le=86400, description="How long a command may run")
    workspace_idle_seconds: float = Field(
        1800, gt=0, le=604_800, description="How long background processes and /tmp last after their shell's last use"
    )
    workspace_shells: int = Field(100, ge=1, le=10_000, description="How many sandboxes one service process keeps")
    workspace_memory_mb: int = Field(2048, ge=32, le=2**24, description="The memory that a command may use")
    workspace_cpus: int | None = Field(
        None, ge=1, le=4096, description="The cores that a sandbox may use. If it is unset, half of the machine's"
    )
    workspace_processes: int = Field(
        2048, ge=16, le=2**20, description="How many processes and threads a sandbox may have"
    )
    workspace_disk_mb: int = Field(10_240, ge=1, le=2**30, description="How much a workspace may grow")
    workspace_files: int = Field(500_000, ge=1, le=2**32, description="How many files a workspace may gain")
    workspace_file_mb: int = Field(1024, ge=1, le=2**24, description="The largest file that a command may write")
    workspace_checkpoint_mb: int = Field(
        2048, ge=1, le=2**24, description="How much of a workspace is checkpointed, and how much its history may add"
    )
    workspace_output_bytes: int = Field(
        64_000, ge=1000, le=5_000_000, description="How much of a command's output is kept"
    )
    workspace_git_name: str = Field("Everloop", min_length=1, description="The author's name in commits by commands")
    workspace_git_email: str = Field("agent@everloop.invalid", description="The author's email in those commits")
    cors_origins: CommaSeparated = Field(
        [], description="Origins of the web pages that may call the service; * needs a key"
    )
    public_url: Annotated[str, AfterValidator(_normalise_public_url)] | None = Field(
        None, description="The service's address in links to files. If it is unset, each request's own is used"
    )
    file_link_seconds: int = Field(3600, ge=1, le=30 * 86400, description="How long a link to a file works")
    lease_seconds: float = Field(
        15, ge=0.5, le=3600, description="How long after a process dies its sends are taken over"
    )
    max_running_sends: int = Field(1000, ge=1, description="How many sends one process runs at once")
    media_budget_mb: int = Field(
        64, ge=2, description="How many MB of images, audio and files the model calls of one process may hold at once"
    )
    max_queued_sends: int = Field(1000, ge=1, description="How many sends may wait in one session's queue")
    stream_stall_seconds: float = Field(
        30, gt=0, description="How long a client may stop reading a stream before it is disconnected"
    )
    retention_days: float | None = Field(
        None, gt=0, le=36500, description="Sessions that are unused for this many days are deleted"
    )
    pools: Annotated[list[Pool], NoDecode, BeforeValidator(_split_commas)] = Field(
        [DEFAULT_POOL], min_length=1, description="Comma-separated pools whose sends this process runs"
    )
    temporal_address: Annotated[str, AfterValidator(_check_host_and_port)] | None = Field(
        None, description="Temporal's host:port. If it is unset, workers poll Postgres"
    )
    temporal_wait_seconds: float = Field(
        15,
        gt=0,
        le=86400,
        description="How long to wait for Temporal to deliver a session before it is claimed from Postgres",
    )
    valkey_url: Annotated[SecretStr, AfterValidator(_normalise_valkey_url)] | None = Field(
        None, description="A Valkey or Redis URL for streaming text between processes. If it is unset, Postgres is used"
    )
    drain_seconds: float = Field(20, ge=0, le=3600, description="How long running tools have to finish after SIGTERM")
    bulk_resume_per_second: float = Field(20, ge=0.01, description="The rate at which a bulk resume restarts sends")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The lowest level that is logged"
    )
    log_format: Literal["text", "json"] = Field(
        "text", description="The log's format. With json, each request and each send's end is logged too"
    )
    mask_keys: CommaSeparated = Field(
        [], description="Comma-separated extra keys whose values are masked in logs and sinks"
    )
    events_file: Path | None = Field(None, description="A JSONL file that gets every stored event")
    events_file_mb: float = Field(100, ge=0.001, le=2**24, description="The size at which the events file is rotated")
    events_file_keep: int = Field(5, ge=1, le=1000, description="How many rotated events files are kept")
    sink_queue: int = Field(
        10_000, ge=1, description="How many events may be queued for each sink. Any more are dropped"
    )
    webhook_timeout_seconds: float = Field(15, gt=0, le=300, description="How long a webhook has to answer")
    webhook_retry_seconds: RetryDelays = Field(
        [5, 60, 300, 1800, 7200, 18000, 36000, 36000],
        description="Comma-separated waits before each retry of a webhook",
    )
    webhook_log_days: float = Field(14, gt=0, le=36500, description="How long a delivery stays in its webhook's log")

    @property
    def logs_traffic(self) -> bool:
        """Whether each request and the end of each send are logged."""
        return self.log_format == "json" or self.log_level == "debug"

    @field_validator("*", mode="before")
    @classmethod
    def _strip_whitespace(cls, value: Any) -> Any:
        # An env file saved on Windows leaves a CR on every value.
        return value.strip() if isinstance(value, str) else value

    @field_validator("log_level", "log_format", "workspace_sandbox", "dotenv", mode="before")
    @classmethod
    def _lower_case(cls, value: str) -> str:
        return value.lower()

    @field_validator("api_key")
    @classmethod
    def _check_api_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not (key and key.get_secret_value().isascii() and key.get_secret_value().isprintable()):
            raise ValueError("a key is one line of printable ASCII")
        return key

    @field_validator("database_required")
    @classmethod
    def _check_database_is_set(cls, required: bool, info: ValidationInfo) -> bool:
        if required and not info.data.get("database_url", "invalid"):
            raise ValueError("set EVERLOOP_DATABASE_URL, because an embedded database would not last here")
        return required

    @field_validator("secret_key")
    @classmethod
    def _check_key_length(cls, keys: list[SecretStr]) -> list[SecretStr]:
        if any(len(key.get_secret_value()) < 16 for key in keys):
            raise ValueError("a key has at least 16 random characters; `openssl rand -hex 32` makes one")
        return keys

    @field_validator("data_dir", "config", "workspace_dir", "events_file")
    @classmethod
    def _make_absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("outbound_allow")
    @classmethod
    def _check_hosts_and_ranges(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            if any(mark in entry for mark in "/:* "):
                try:
                    ip_network(entry, strict=False)
                except ValueError:
                    raise ValueError(f"{entry!r} is not a host name, address or range such as 10.0.0.0/8") from None
        return entries

    @field_validator("cors_origins")
    @classmethod
    def _normalise_origins(cls, entries: list[str], info: ValidationInfo) -> list[str]:
        if "*" in entries and not info.data.get("api_key"):
            raise ValueError("* would let any web page use the service; set EVERLOOP_API_KEY, or list origins")
        return [entry if entry == "*" else normalise_origin(entry) for entry in entries]

    def rows(self, from_file: Container[str]) -> Iterator[tuple[str, str, str, str | None]]:
        """Yield each setting's variable, its value with secrets masked, where the value came from, and its description.

        `from_file` holds the names of the variables that `.env` set.
        """
        for name, field in Settings.model_fields.items():
            value: Any = getattr(self, name)
            if name in ("database_url", "database_listen_url", "valkey_url") and value:
                value = without_password(value.get_secret_value())
            elif isinstance(value, SecretStr) or (name == "secret_key" and value):
                value = MASK
            elif isinstance(value, list):
                value = ",".join(map(str, value))
            fallback = "from everloop.toml" if name == "data_dir" and name in self.model_fields_set else "default"
            origin = source(variables(name), from_file) or fallback
            yield variables(name)[0], "" if value is None else str(value), origin, field.description


def source(names: list[str], from_file: Container[str]) -> str | None:
    """Describe where the first of these variables that is set came from. Return None if none is set."""
    for name in names:
        if os.environ.get(name):
            return f"from {'.env' if name in from_file else 'the environment'}, {name}"
    return None


def variables(name: str) -> list[str]:
    """Return the environment variables that a setting is read from, in order of precedence."""
    match Settings.model_fields[name].validation_alias:
        case AliasChoices(choices=choices):
            return [str(choice) for choice in choices]
        case _:
            return [f"EVERLOOP_{name.upper()}"]


def unknown_variables() -> list[str]:
    """Return the `EVERLOOP_` variables that are set and are not settings."""
    known = _known_variables()
    return sorted(variable for variable in os.environ if variable.startswith("EVERLOOP_") and variable not in known)


def _known_variables() -> set[str]:
    return {variable for name in Settings.model_fields for variable in variables(name)}


def _refuse_near_misses() -> None:
    """Raise SetupError for a mistyped setting. Its default may be unsafe, as that of the admin key is."""
    known = _known_variables()
    if lines := [
        f"{variable} is not a setting. Did you mean {intended}? Correct it or unset it."
        for variable in sorted({variable.upper() for variable, value in os.environ.items() if value.strip()})
        if (intended := intended_setting(variable, known))
    ]:
        raise SetupError("\n".join(lines))


def without_password(url: str) -> str:
    """Mask a URL's password and drop its query. This works on plain text, because invalid URLs are shown too."""
    scheme, _, rest = url.partition("://")
    credentials, at, place = rest.rpartition("@")
    user, colon, _ = credentials.partition(":")
    return f"{scheme}://{user}{colon and ':' + MASK}{at}{place.partition('?')[0]}"


def _with_projects_data_dir(loaded: Settings) -> Settings:
    """Use the data folder that `everloop.toml` names, unless the environment names one."""
    if "data_dir" in loaded.model_fields_set:
        return loaded
    try:
        folder = load_config(loaded.config, only=["data_dir"]).data_dir
    except SetupError:
        # `migrate` does not need the file then, and the commands that do need it report the fault themselves.
        if loaded.database_url:
            return loaded
        raise
    return loaded.model_copy(update={"data_dir": folder.resolve()}) if folder else loaded


class _GivenSettings(Settings):
    """Settings that the environment has no part in."""

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)


def load(given: Mapping[str, Any] | None = None, reads_environment: bool = True) -> Settings:
    """Read the settings from the environment. Raises SetupError, with a line for each invalid variable.

    `given` holds values by field name, which replace the environment's.
    """
    if reads_environment:
        _refuse_near_misses()
    if unknown := sorted(set(given or ()) - set(Settings.model_fields)):
        raise SetupError(f"{unknown[0]} is not a setting. Write EVERLOOP_DATABASE_URL as database_url, and so on.")
    values = {
        variables(name)[0] if Settings.model_fields[name].validation_alias else name: value
        for name, value in (given or {}).items()
    }
    try:
        return _with_projects_data_dir(Settings(**values)) if reads_environment else _GivenSettings(**values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            variable = variables(name)[0] if name in Settings.model_fields else name
            lines.append(f"{variable}: {problem['msg'].removeprefix('Value error, ')}")
        raise SetupError("\n".join(lines)) from None
