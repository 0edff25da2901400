"""The project, which is a named workspace that several sessions share."""

from dataclasses import dataclass
from datetime import datetime

from everloop.domain.errors import NotFound

DEFAULT_HIDDEN = (
    *(".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc", ".dev.vars"),
    *(f"!.env*[._-]{word}" for word in ("example", "sample", "template", "tmpl", "tpl", "dist", "defaults")),
    *(f"!.env[._-]{word}.*" for word in ("example", "sample", "template")),
    *(f"!*{word}.env" for word in ("example", "sample", "template")),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", ".ssh/", ".gnupg/"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token", ".htpasswd"),
    *(".aws/", ".azure/", ".kube/", "kubeconfig", ".s3cfg", ".boto", "**/.config/gcloud/", "**/.docker/config.json"),
    *("credentials.json", "*_credentials.json", "client_secret*.json", "service[_-]account*.json"),
    *("serviceAccountKey.json", "*.tfstate", "*.tfstate.backup", "**/.cargo/credentials*", "**/.streamlit/secrets.*"),
    # An Everloop project keeps its database here, which an undo must never put back while it runs.
    ".everloop/",
    # Installed packages are public, and need their certificates. A git branch may have any name.
    *("!**/node_modules/**", "!**/site-packages/**", "!**/.git/**"),
)
"""The patterns of the files that usually hold secrets."""


@dataclass(frozen=True, slots=True)
class Project:
    """A project's row in the database."""

    id: int
    """The internal key. The API uses `name`, which a new project may take once this one is deleted."""
    tenant_id: str
    name: str
    hidden: list[str]
    read_only: list[str]
    hide_secrets: bool
    folder: str | None
    """The folder on the host that holds the project's files, or None if the service keeps them."""
    created_at: datetime

    @property
    def default_hidden(self) -> tuple[str, ...]:
        """The patterns that come before `hidden`."""
        return DEFAULT_HIDDEN if self.hide_secrets else ()

    @property
    def workspace_name(self) -> str:
        """The name of its directory. Another database on this machine may have a project with the same id."""
        return f"project-{self.id}-{self.created_at:%Y%m%d%H%M%S%f}"


def project_not_found(name: str) -> NotFound:
    return NotFound("project_not_found", f"There is no project {name[:64]!r}.")


def project_deleted(name: str | None) -> NotFound:
    return NotFound("project_not_found", f"The project {name} has been deleted, so its files are no longer here.")
