"""Turns a document and an entry's choice of operations into what is stored. Call this in a thread."""

from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter, ValidationError

from everloop.domain import offload
from everloop.domain.agent import OpenApiToolSpec
from everloop.domain.endpoint import WebUrl
from everloop.domain.errors import Invalid, describe_error
from everloop.domain.jsontext import Json, parse
from everloop.domain.operation import Operation, ResolvedApi
from everloop.tools.arguments import parameters_fault
from everloop.tools.http_request import PLACEHOLDER
from everloop.tools.openapi.document import Document, Unusable
from everloop.tools.openapi.operations import Listed, choose, convert_operation, list_operations

_CPU_SECONDS = 20
_MAX_STORED_CHARS = 2_000_000
_FAULTS_SHOWN = 10
# A document can have anything where an object or a list belongs.
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
_validate_url = TypeAdapter(WebUrl).validate_python


def read_api(spec: OpenApiToolSpec, source: str | Json, source_url: str | None, field: str) -> ResolvedApi:
    """Return the chosen operations, or raise `Invalid`. `field` is the entry's place in the request."""
    blamed = "document"
    try:
        with offload.allowance(_CPU_SECONDS):
            listed = list_operations(document := Document(source))
            blamed = "operations"
            chosen = choose(listed, [choice.operation for choice in spec.choices])
            operations = _convert_all(document, chosen, listed, field)
            blamed = "url"
            server, base_path = _server(document, [each for each, _ in chosen], source_url, is_needed=not spec.url)
            return ResolvedApi(digest=spec.digest, server=server, base_path=base_path, operations=operations)
    except offload.OutOfTime:
        raise Invalid((f"{field}.document", f"it cannot be read in {_CPU_SECONDS} seconds")) from None
    except (Unusable, *_MALFORMED) as error:
        raise Invalid((f"{field}.{blamed}", _reason(error))) from None


def _convert_all(
    document: Document, chosen: list[tuple[Listed, int]], listed: list[Listed], field: str
) -> list[Operation]:
    operations, faults, size = [], [], 0
    for each, choice in chosen:
        try:
            operation = convert_operation(document, each, choice, listed)
            size += len(text := operation.model_dump_json())
            # The operation is read back from JSON, inside an export, so it must not be nested too deeply for that.
            parse("[" * 10 + text + "]" * 10)
            if fault := parameters_fault(operation.arguments):
                raise Unusable(f"the schema of its arguments is {fault}")
            operations.append(Operation.model_validate_json(text))
        except (Unusable, *_MALFORMED) as error:
            faults.append((f"{field}.operations.{choice}", f"{each.route} cannot be a tool: {_reason(error)}"))
        if size > _MAX_STORED_CHARS:
            raise Unusable(f"their schemas have over {_MAX_STORED_CHARS:,} characters in all; choose fewer")
    if faults:
        raise Invalid(*faults[:_FAULTS_SHOWN])
    return operations


def _server(
    document: Document, chosen: list[Listed], source_url: str | None, is_needed: bool
) -> tuple[str | None, str]:
    """Return the URL of the operations' server, if it has a whole one, and the server's path if it is relative."""
    servers = sorted({_first_server(each.fields, each.path_item, document.root) for each in chosen})
    if len(servers) > 1:
        if is_needed:
            raise Unusable(f"the operations are at {servers[0]} and {servers[1]}; give each server an entry of its own")
        return None, ""
    base_path = "" if urlsplit(servers[0]).netloc else urlsplit(urljoin(source_url or "/", servers[0])).path
    try:
        server = None if "{" in servers[0] else _validate_url(urljoin(source_url or "", servers[0]).rstrip("/"))
    except ValidationError:
        server = None
    return server, "" if "{" in base_path else base_path.rstrip("/")


def _first_server(*owners: Json) -> str:
    server: Json = next((owner["servers"][0] for owner in owners if owner.get("servers")), {})
    defaults = {name: variable.get("default") for name, variable in (server.get("variables") or {}).items()}
    return PLACEHOLDER.sub(
        lambda found: found[0] if defaults.get(found[1]) is None else str(defaults[found[1]]), server.get("url") or "/"
    )


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"its {fault['loc'][0]} cannot be used: {fault['msg']}"
    return str(error) if isinstance(error, Unusable) else f"it does not follow OpenAPI ({describe_error(error)[:200]})"
