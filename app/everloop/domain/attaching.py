"""Adds files to a send, and carries them on its reply message."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain.file import Upload
from everloop.domain.message import Message
from everloop.domain.reply_files import TOO_MANY, ReplyFile, fits, refusal_label, safe_filename
from everloop.domain.send import Notice, Send
from everloop.domain.writes import PendingWrites

PRIVATE_TOOL = "the tool is private"
CHANGED_BY_HOOK = "a hook changed or stopped the result"


def attach(
    send: Send, writes: PendingWrites, files: Sequence[ReplyFile], refused: str | None, uploads: Sequence[Upload] = ()
) -> list[str]:
    """Give the send the files that fit, unless they are `refused`. Return the labels that tell the model.

    `uploads` has the bytes of the files that are not stored yet. Any other is already a hidden file of the session.
    """
    labels, new = [], {upload.id: upload for upload in uploads}
    for file in files:
        if reason := refused or (not fits([each.size for each in (*send.files, file)]) and TOO_MANY):
            # The name of a file that was withheld may say as much as its content.
            labels.append(refusal_label(reason if refused else f"{file.filename}: {reason}"))
            warning = Notice("file_not_attached", f"A file was not attached: {reason}.")
            send.warnings = list(dict.fromkeys([*send.warnings, warning]))
        else:
            labels.append(file.label)
            send.files = [*send.files, replace(file, session_id=send.public_session_id)]
            if file.id in new:
                writes.files.append(new[file.id])
            else:
                writes.revealed_files.append(file.id)
        writes.sends[send.index] = send
    return list(dict.fromkeys(labels))


def files_without_message(send: Send) -> list[ReplyFile]:
    """Return the send's files that none of its messages carries yet."""
    return send.files[send.marks.files_in_messages :]


def as_reply(send: Send, message: Message) -> Message:
    """If the message is a reply that calls no tool, return it with the files that were attached since the last one."""
    if message.role != "assistant" or message.tool_calls or not (files := files_without_message(send)):
        return message
    return replace(message, files=files)


def in_session(files: Sequence[ReplyFile], public_id: str) -> list[ReplyFile]:
    """Return the files as a fork or an import has them."""
    return [replace(file, filename=safe_filename(file.filename), session_id=public_id) for file in files]
