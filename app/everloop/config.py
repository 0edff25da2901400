"""Reads `everloop.toml`: plugins, providers, model aliases, agents, and the tools that only an operator can set up."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, SecretStr, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from everloop.config_file.lines import key_lines
from everloop.config_file.text import read_instructions, read_text
from everloop.config_file.variables import Expansion
from everloop.domain import jsontext
from everloop.domain.agent import AgentSpec
from everloop.domain.declared_agent import Source
from everloop.domain.endpoint import HeaderName, HeaderValue, WebUrl
from everloop.domain.errors import SetupError
from everloop.domain.fields import Name, StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.model import Medium, Price, Profile

DEFAULT_PATH = Path("everloop.toml")

_NO_AUDIO: list[Medium] = ["image", "file"]
_COMMON_MEDIA_TYPES = ["image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf"]
_THREE_EFFORTS = ["low", "medium", "high"]
# Gemini 3 refuses a call with no signature, and documents this one for calls that it did not make.
_PLACEHOLDER_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}

PROFILES = {
    "generic": Profile(truncates=True),
    "openai": Profile(
        max_tokens_field="max_completion_tokens",
        structured_with_tools=True,
        opens_in_reasoning=False,
        formats=[*_COMMON_MEDIA_TYPES, "audio/wav", "audio/mp3"],
    ),
    "anthropic": Profile(
        api="anthropic",
        media=_NO_AUDIO,
        formats=_COMMON_MEDIA_TYPES,
        structured_with_tools=True,
        opens_in_reasoning=False,
    ),
    "gemini": Profile(
        foreign_call_extra=_PLACEHOLDER_SIGNATURE,
        opens_in_reasoning=False,
        efforts=["none", "minimal", *_THREE_EFFORTS],
    ),
    "openrouter": Profile(max_tokens_field="max_tokens"),
    "deepseek": Profile(
        # DeepSeek reads a document only after an upload to its own Files API.
        media=["image"],
        max_output=393_216,
        max_tokens_field="max_tokens",
        reasoning_field="reasoning_content",
        reasoning_on_every_reply=True,
        reasoning_off={"thinking": {"type": "disabled"}},
        forced_tool_choice=False,
        structured="json_object",
    ),
    "groq": Profile(max_tokens_field="max_completion_tokens", media=["image"]),
    "mistral": Profile(
        media_shape="mistral",
        max_tokens_field="max_tokens",
        call_id_length=9,
        user_after_tool=False,
        stream_options=False,
    ),
    "vllm": Profile(reasoning_field="reasoning", media=["image", "audio"]),
    "ollama": Profile(max_tokens_field="max_tokens", reasoning_field="reasoning", truncates=True, media=["image"]),
    "llamacpp": Profile(reasoning_field="reasoning_content", media=["image", "audio"]),
}
"""The built-in profiles, by name. A profile says what a provider's API accepts and how it differs from others."""


def build_profile(given: Json | None, default: Profile) -> Profile:
    """Build a profile by applying the given fields to the profile that their `base` names, or else to `default`."""
    changes = dict(given or {})
    base = PROFILES[changes.pop("base")] if "base" in changes else default
    return Profile.model_validate(base.model_dump() | changes) if changes else base


def validate_profile(value: Any) -> Json:
    """Validate a profile, given as a name or as a table of fields with an optional `base`. Return it as a table."""
    given = dict(value) if isinstance(value, dict) else {"base": value}
    if "base" in given:
        given["base"] = str(given["base"]).lower()
        if given["base"] not in PROFILES:
            raise ValueError(f"there is no profile {given['base']!r}; there are: {', '.join(PROFILES)}")
    build_profile(given, Profile())
    return given


NamedProfile = Annotated[Json, BeforeValidator(validate_profile)]


class ProviderConfig(StrictModel):
    """A `[providers.NAME]` table. For a well-known provider, a field that is left out keeps its built-in value."""

    base_url: str | None = Field(None, pattern=r"^https?://.")
    api_key: SecretStr | None = None
    api_key_env: str | None = None
    profile: NamedProfile | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    max_concurrent_calls: int = Field(1000, ge=1)
    first_token_seconds: float | None = Field(None, gt=0)
    stall_seconds: float | None = Field(None, gt=0)


class ModelAlias(StrictModel):
    """A `[models.NAME]` table, which gives a model a name and overrides what is known about it."""

    provider: str | None = None
    model: str | None = Field(None, description="The provider's name for the model. By default, the alias itself.")
    window: int | None = Field(None, ge=256)
    max_output: int | None = Field(None, ge=1)
    price: Price | None = None
    profile: NamedProfile | None = None
    media: list[Medium] | None = None


def _in_folder(folder: Path, path: str | Path) -> Path:
    """Make a path absolute. Symbolic links are kept, because a virtual environment's `python` is one."""
    return folder / os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user


def _relative_to_config_file(path: Path, info: ValidationInfo) -> Path:
    return _in_folder(info.context or Path.cwd(), path)


def _resolve_plugin(entry: str, info: ValidationInfo) -> str:
    if all(part.isidentifier() for part in entry.split(".")) and not entry.endswith(".py"):
        return entry
    if not entry.endswith(".py"):
        raise ValueError("give the path of a .py file, or a module's name such as shop.agents")
    if not (path := _relative_to_config_file(Path(entry), info)).is_file():
        raise ValueError(f"there is no file {path}")
    return str(path)


def _resolve_command(command: str, info: ValidationInfo) -> str:
    return str(_relative_to_config_file(Path(command), info)) if "/" in command else command


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


LocalPath = Annotated[Path, AfterValidator(_relative_to_config_file)]


class StdioServer(StrictModel):
    """An `[mcp_servers.NAME]` table: an MCP server that the service runs as a child process."""

    command: Annotated[str, Field(min_length=1), AfterValidator(_resolve_command)]
    args: list[str] = Field(default_factory=list)
    cwd: LocalPath = Field(Path(), validate_default=True)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    env_from: list[str] = Field(default_factory=list, description="The service's environment variables to pass on.")
    start_seconds: float = Field(15, gt=0, le=60, description="How long a send waits for the server to start.")


class SkillsConfig(StrictModel):
    """The `[skills]` table, which names the folders that hold skills."""

    folders: Annotated[list[LocalPath], BeforeValidator(_as_list)] = Field(default_factory=list)


class WebConfig(StrictModel):
    """The `[web]` table, which configures web search."""

    searxng_url: WebUrl | None = None


class Config(StrictModel):
    """The contents of `everloop.toml`."""

    plugins: Annotated[list[Annotated[str, AfterValidator(_resolve_plugin)]], BeforeValidator(_as_list)] = Field(
        default_factory=list, description="Modules' names, and the absolute paths of `.py` files."
    )
    data_dir: LocalPath | None = Field(None, description="The data folder, unless `EVERLOOP_DATA_DIR` is set.")
    default_provider: str | None = None
    providers: dict[Name, ProviderConfig] = Field(default_factory=dict)
    models: dict[str, ModelAlias] = Field(default_factory=dict)
    agents: dict[Name, AgentSpec] = Field(default_factory=dict)
    mcp_servers: dict[Name, StdioServer] = Field(default_factory=dict)
    skills: SkillsConfig = Field(default_factory=SkillsConfig)
    web: WebConfig = Field(default_factory=WebConfig)

    _source: Source = PrivateAttr(default_factory=lambda: Source(str(DEFAULT_PATH)))
    _instruction_files: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def source(self) -> Source:
        """The file, which can make an error that names a key's line."""
        return self._source

    @property
    def instruction_files(self) -> dict[str, Path]:
        """The file that each agent's instructions came from, if they came from one."""
        return self._instruction_files


def _error_message(error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        if (key := str(error["loc"][-1])) != key.lower():
            return "unknown key; keys are in lower case"
        if key in ("plugins", "data_dir"):
            return f"unknown key; {key} goes at the top of the file, above every [table]"
        if error["loc"][0] == "models":
            return 'unknown key; a name with a dot needs quotes, as in [models."gpt-4.1"]'
        return "unknown key"
    return error["msg"]


def load(
    path: Path | None,
    variables: Mapping[str, str] = os.environ,
    only: Collection[str] | None = None,
    allow_unset: bool = False,
) -> Config:
    """Read the file at `path`, or else `./everloop.toml` if it exists. Raises SetupError if it is not valid.

    With `only`, the other tables are left out, so the variables that they name need not be set. With `allow_unset`,
    which is for tests, a variable that is not set gets a placeholder.
    """
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    given, source = _parse(path := path or DEFAULT_PATH)
    if only is not None:
        given = {key: value for key, value in given.items() if key in only or key not in Config.model_fields}
    folder, expansion = path.absolute().parent, Expansion(variables, allow_unset)
    given = expansion.expand(given)
    if expansion.faults:
        raise source.error(*expansion.faults)
    files = _complete_agents(given, folder, source)
    try:
        config = Config.model_validate(given, context=folder)
    except ValidationError as error:
        faults = [(".".join(map(str, f["loc"])), expansion.masked(_error_message(f))) for f in error.errors()]
        raise source.error(*faults) from None
    config._source, config._instruction_files = source, files
    return config


def _parse(path: Path) -> tuple[Json, Source]:
    try:
        text = read_text(path)
        return tomllib.loads(text), Source(str(path), key_lines(text))
    except tomllib.TOMLDecodeError as error:
        # Before Python 3.14, the position is only in the message.
        reason, _, position = str(error).rpartition(" (at ")
        line = found[1] if (found := re.match(r"line (\d+)", position)) else text.rstrip().count("\n") + 1
        raise SetupError(f"{path}, line {line}: this cannot be read as TOML: {reason}") from None
    except ValueError as error:
        raise SetupError(str(error)) from None


def _complete_agents(given: Json, folder: Path, source: Source) -> dict[str, Path]:
    """Make each agent's table the JSON that a `PUT` would have. Return the files that instructions were read from."""
    files = {}
    tables = given["agents"] if isinstance(given.get("agents"), dict) else {}
    for name, table in tables.items():
        key = f"agents.{name}.instructions_file"
        try:
            if isinstance(table, dict) and (file := table.pop("instructions_file", None)) is not None:
                if "instructions" in table or not isinstance(file, str):
                    raise ValueError("give the path of one file, and leave out instructions")
                files[name] = _in_folder(folder, file)
                table["instructions"] = read_instructions(files[name])
            tools = table.get("tools") if isinstance(table, dict) else None
            for position, tool in enumerate(tools if isinstance(tools, list) else ()):
                key = f"agents.{name}.tools.{position}.document_file"
                if isinstance(tool, dict) and (file := tool.pop("document_file", None)) is not None:
                    if "document" in tool or not isinstance(file, str):
                        raise ValueError("give the path of one file, and leave out document")
                    tool["document"] = read_text(_in_folder(folder, file))
            key = f"agents.{name}"
            tables[name] = jsontext.parse(jsontext.dump(table))
        except ValueError as error:
            raise source.error((key, str(error))) from None
    return files
