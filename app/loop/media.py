"""Media in a prompt: uploads become their bytes, and what a model cannot take is refused or left as a label."""

from dataclasses import replace

from app.domain.errors import SendFailed
from app.domain.file import media_type, medium, upload_id
from app.domain.jsontext import Json
from app.domain.model import Model
from app.domain.prompt import Prompt
from app.store import files
from app.store.database import Executor


async def inlined(db: Executor, session_id: int, part: Json) -> Json | None:
    """None if it names an upload that the session does not have."""
    if not (id_ := upload_id(part)):
        return part
    upload = await files.get(db, session_id, id_)
    return upload.as_part() if upload else None


def refusal(model: Model, part: Json) -> str | None:
    if (kind := medium(part)) and kind not in model.profile.media:
        return f"the model {model.name} takes no {kind} input; it takes: {', '.join(['text', *model.profile.media])}"
    if (formats := model.profile.formats) and (given := media_type(part)) and given not in formats:
        return f"the model {model.name} takes no {given[:100]}; it takes: {', '.join(formats)}, and uploads of text"
    return None


async def with_media(db: Executor, session_id: int, prompt: Prompt, model: Model, send_index: int) -> Prompt:
    messages = list(prompt.messages)
    for position, message in enumerate(messages):
        if message.parts:
            parts = []
            for given in message.parts:
                part = await inlined(db, session_id, given)
                fault = refusal(model, part) if part else "its upload is gone"
                if fault and message.send_index == send_index:
                    raise SendFailed("invalid_request", f"The input cannot be sent: {fault}.")
                parts.append(part if part and not fault else {"type": "text", "text": f"<{medium(part or given)}>"})
            messages[position] = replace(message, parts=parts)
    return replace(prompt, messages=messages)
