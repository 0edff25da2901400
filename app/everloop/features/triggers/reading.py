"""Reads a request to a trigger's URL, and decides what it asks for. This does no I/O."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from everloop.domain import jsontext
from everloop.domain.errors import BadRequest, Invalid
from everloop.domain.text import shorten
from everloop.domain.timezones import clean_timezone
from everloop.features.triggers import templates
from everloop.features.triggers.schemes import SCHEMES, Headers
from everloop.features.triggers.trigger import Trigger, TriggerSpec

MAX_INPUT_CHARS = 32_000
_MAX_USER_CHARS, _MAX_LABEL_CHARS = 256, 1000
_SLACK_BOT_PATHS = ("payload.event.bot_id", "payload.event.message.bot_id")


@dataclass(frozen=True, slots=True)
class Signed:
    """A delivery whose signature is good."""

    payload: Any
    sender_id: str | None
    digest: str
    """A hash that every copy of the delivery has."""


@dataclass(frozen=True, slots=True)
class PlannedEvent:
    """An event's input, the session that it goes to, and what that session gets if it has to be created."""

    input: str
    session_id: str
    user: str | None
    title: str | None
    metadata: dict[str, str]
    timezone_name: str

    def timezone(self) -> str | None:
        """Return a new session's time zone. Raise `Invalid` if the payload names one that does not exist."""
        try:
            return clean_timezone(self.timezone_name) if self.timezone_name else None
        except ValueError:
            # The reason is stored with the delivery, so it must not quote the payload.
            raise Invalid(("timezone", "the payload gives no IANA name, such as Europe/Paris")) from None


def verified(trigger: Trigger, headers: Headers, body: bytes) -> Signed:
    """Check a delivery's signature, and only then parse it."""
    scheme = SCHEMES[trigger.spec.scheme]
    scheme.verify(trigger.valid_secrets, headers, body)
    try:
        payload = jsontext.parse(body)
    except jsontext.TooDeep as error:
        raise BadRequest("invalid_json", f"{error}.") from None
    except ValueError:
        raise BadRequest("invalid_json", "The body is not JSON. Have the sender use application/json.") from None
    if trigger.spec.scheme == "slack" and isinstance(payload, dict):
        # This is the app's verification token, a secret that must not reach a prompt.
        payload.pop("token", None)
    if (id_ := scheme.delivery_id(headers, payload)) and isinstance(id_, str):
        return Signed(payload, shorten(id_, 200), sha256(id_.encode()).hexdigest())
    return Signed(payload, None, sha256(body).hexdigest())


def slack_challenge(spec: TriggerSpec, payload: Any) -> str | None:
    """Return the text to echo, if this is the request with which Slack checks a new URL."""
    match spec.scheme, payload:
        case "slack", {"type": "url_verification", "challenge": str(challenge)}:
            return challenge
    return None


def reason_to_ignore(spec: TriggerSpec, headers: Headers, payload: Any) -> str | None:
    """Return why the trigger's filters leave a delivery out, or None if they let it through."""

    def matches(path: str, values: list[str]) -> bool:
        source, _, name = path.partition(".")
        value = headers.get(name.lower()) if source == "headers" else templates.value_at(payload, path)
        return value is not None and ("*" in values or templates.as_text(value) in values)

    for path, values in spec.only.items():
        if not matches(path, values):
            return f"{path} has none of the values that `only` lists."
    for path, values in spec.ignore.items():
        if matches(path, values):
            return f"{path} has a value that `ignore` lists."
    # Slack reports the agent's own replies too, and answering them would never end.
    if spec.scheme == "slack" and any(matches(path, ["*"]) and path not in spec.only for path in _SLACK_BOT_PATHS):
        return f"A bot wrote the message. To take a bot's messages, list its id under {_SLACK_BOT_PATHS[0]} in `only`."
    return None


def planned_event(spec: TriggerSpec, payload: Any) -> PlannedEvent:
    """Fill the trigger's templates. Raise `Invalid` if the payload lacks what they need."""
    field = "session"
    try:
        session_id = templates.session_id(spec.session, payload)
        field = "user"
        user = spec.user and templates.fill_name(spec.user, payload)
    except templates.NoValue as missing:
        raise Invalid((field, f"the payload has no text or number for {missing}")) from None
    if user and len(user) > _MAX_USER_CHARS:
        raise Invalid(("user", f"the payload makes it longer than {_MAX_USER_CHARS} characters"))
    if not (text := templates.fill(spec.input, payload)).strip():
        raise Invalid(("input", "the payload leaves it empty"))
    return PlannedEvent(
        text if len(text) <= MAX_INPUT_CHARS else f"{text[:MAX_INPUT_CHARS]}… (cut short)",
        session_id,
        user,
        shorten(templates.fill(spec.title or "", payload), _MAX_LABEL_CHARS) or None,
        {key: templates.fill(template, payload)[:_MAX_LABEL_CHARS] for key, template in spec.metadata.items()},
        templates.fill(spec.timezone or "", payload),
    )
