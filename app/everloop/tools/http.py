"""HTTP tools, which send a call's arguments to a URL. Hooks and webhooks share the headers and signing here."""

import re
import string
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from everloop.domain import offload
from everloop.domain.agent import HttpToolSpec, OpenApiToolSpec
from everloop.domain.call import Result
from everloop.domain.clock import now
from everloop.domain.endpoint import SAFE_METHODS
from everloop.domain.filetypes import with_suffix
from everloop.domain.jsontext import Json, parse
from everloop.domain.reply_files import MAX_FILE_BYTES, TOO_LARGE, refusal_label, with_labels
from everloop.domain.secrets import MASK, ToolSecrets
from everloop.domain.session import Session
from everloop.tools.arguments import BadArguments
from everloop.tools.http_request import Request
from everloop.tools.images import result_with_images
from everloop.tools.lost_answers import GAVE_UP_WAITING
from everloop.tools.outbound import MAX_RESPONSE_BYTES, Download, OutboundClient, OutboundError
from everloop.tools.plugin_types import File, Image
from everloop.tools.request_secrets import RequestSecrets, merge_headers
from everloop.tools.response_text import binary_type, text_of
from everloop.tools.tool import Invocation, Tool, public_error
from everloop.tools.url_template import request_builder

_SAFE_IN_HEADER = string.punctuation.replace("%", "") + " "
_BASE64 = re.compile(r"(?=.)(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2,3}={0,2})?")


@dataclass(frozen=True, slots=True)
class Sender:
    """Sends the requests of one entry of an agent's `tools`, with its secrets, and turns the answers into results."""

    spec: HttpToolSpec | OpenApiToolSpec
    secrets: RequestSecrets
    outbound: OutboundClient
    attach_as: str | None = None
    """If the body is a file for the user, the name that it gets when the response suggests none."""

    async def send(self, build: Callable[[str, Json], Request], read_only: bool, call: Invocation) -> Result:
        """Run a call. `build` makes its request from the entry's URL and the call's arguments."""
        try:
            secrets = await self.secrets.load_for_tool(self.spec, call.session)
            request = build(secrets.url, call.arguments)
            media_type = _media_type(request, secrets)
            ours = request_headers(secrets, call.session, call.call_id, request.body, call.approved_by, media_type)
            body = None if request.body is None else request.body.encode()
            headers = merge_headers(request.headers, ours)
            max_bytes = MAX_FILE_BYTES if self.attach_as else MAX_RESPONSE_BYTES
            download = await self.outbound.download(
                request.method, request.url, headers, body, self.spec.timeout_seconds, max_bytes
            )
        except BadArguments as fault:
            return Result.error(str(fault))
        except OutboundError as error:
            return Result.interrupted(str(error), read_only) if error.sent else Result.error(str(error))
        if self.attach_as and 200 <= download.status < 300:
            return _attach(download, self.attach_as, call)
        result = await offload.run(_read, _cut(download))
        if not 200 <= download.status < 300:
            return _error_result(download.status, result.text, download.status in GAVE_UP_WAITING and not read_only)
        # An endpoint that was written as a tool chose to say nothing. Any other API answers with its status.
        is_own_endpoint = self.spec.type == "http" and not self.spec.method
        return result if result.text or is_own_endpoint else Result(f"HTTP {download.status}")


def http_tool(sender: Sender, spec: HttpToolSpec) -> Tool:
    """Build a tool that sends its arguments to the spec's URL, and returns the response's body."""
    read_only = spec.method in SAFE_METHODS if spec.read_only is None else spec.read_only
    run = partial(replace(sender, attach_as=spec.name if spec.attach else None).send, request_builder(spec), read_only)
    return Tool(spec.name, spec.description, spec.parameters, run, read_only=read_only)


def _media_type(request: Request, secrets: ToolSecrets) -> str:
    """Let the tool's headers say which kind of JSON its body is, since some APIs refuse the plain type."""
    given = secrets.header("Content-Type") or ""
    names_json = given.partition(";")[0].strip().lower().endswith("json")
    return given if names_json and request.media_type == "application/json" else request.media_type


def _attach(download: Download, default_name: str, call: Invocation) -> Result:
    """Attach a successful response's body. The call has had its effect, so a body that cannot be is no error."""
    status = f"HTTP {download.status}"
    if download.truncated or not download.body:
        return Result(with_labels(status, [refusal_label(TOO_LARGE if download.body else "the body is empty")]))
    # The URL gives no name, because its path may hold a secret.
    name = download.filename or with_suffix(default_name, download.media_type or "", download.body)
    call.files[:] = [File.from_outside(name, download.body, download.media_type)]
    return Result(status)


def _cut(download: Download) -> Download:
    """Cut the error of a tool that attaches, which was read up to the size of a file."""
    is_long = len(download.body) > MAX_RESPONSE_BYTES
    return replace(download, body=download.body[:MAX_RESPONSE_BYTES], truncated=True) if is_long else download


def _read(download: Download) -> Result:
    if (text := text_of(download)) is not None:
        return Result.of(text + f"\n<cut: the answer is over {MAX_RESPONSE_BYTES} bytes>" * download.truncated)
    if (image := Image(download.body)).media_type:
        return result_with_images([image])
    size = f"{'over ' * download.truncated}{len(download.body)} bytes"
    return Result.of(f"<{binary_type(download)[:100]} of {size}, which cannot be shown>")


def _error_result(status: int, body: str, may_have_worked: bool) -> Result:
    """Make the result of a failed request. The body `{"public_error": MESSAGE}` is meant for the end user too."""
    with suppress(ValueError):
        match parse(body):
            case {"public_error": str(message)}:
                return public_error(message, may_have_worked)
    return Result.interrupted(f"HTTP {status}: {body}", read_only=not may_have_worked)


def secret_fault(secret: str | None) -> str | None:
    """Return why a signing secret is invalid, or None if it is valid, masked or absent."""
    # The library would skip characters that are not base64, and so sign with a key that receivers cannot reproduce.
    if secret and secret != MASK and not _BASE64.fullmatch(secret.removeprefix("whsec_")):
        return "a signing secret is base64, with or without the prefix whsec_"
    return None


def request_headers(
    secrets: ToolSecrets,
    session: Session,
    key: str,
    body: str | None,
    approved_by: str | None = None,
    media_type: str = "application/json",
) -> dict[str, str]:
    """Return the headers of a request to a tool or hook, with a signature if it has a signing secret.

    `key` is the idempotency key, which must be the same on every attempt. Our headers replace configured ones of the
    same name.
    """
    identity = {
        "Everloop-Tenant": session.tenant_id,
        "Everloop-Session": session.public_id,
        "Everloop-User": session.user_id,
        "Everloop-Approved-By": approved_by,
    }
    ours = {name: header_value(value) for name, value in identity.items() if value}
    ours |= {"Idempotency-Key": key} | ({} if body is None else {"Content-Type": media_type})
    return merge_headers(
        secrets.headers, ours | (signature_headers(secrets.secret, key, body or "") if secrets.secret else {})
    )


def header_value(text: str) -> str:
    """Percent-encode the characters that a header cannot carry."""
    return quote(text, safe=_SAFE_IN_HEADER)


def signature_headers(secret: str, message_id: str, body: str) -> dict[str, str]:
    """Return the headers that sign a body under the Standard Webhooks specification."""
    from standardwebhooks import Webhook

    time = now()
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, time, body),
    }
