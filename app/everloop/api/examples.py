"""Examples for the OpenAPI document. A test checks each against its schema."""

from everloop.domain.jsontext import Json


def example_body(body: Json) -> Json:
    """Give a route an example of its request. Pass the result as the route's `openapi_extra`."""
    return {"requestBody": {"content": {"application/json": {"example": body}}}}


VALUES: dict[str, Json] = {
    "DeltaEvent": {"type": "text.delta", "send_index": 1, "round": 1, "text": "It ships "},
    "DraftResetEvent": {"type": "draft.reset", "send_index": 1, "reason": "retry"},
    "Pending": {
        "tool_call_id": "call_5f0c1d2e3a4b5c6d7e8f9a0b",
        "kind": "approval",
        "name": "refund",
        "arguments": '{"order":"A-17"}',
        "by": "operator",
        "preview": None,
        "expires_at": None,
        "remember": False,
        "interruption": None,
        "repeats": None,
        "edit_by": "operator",
        "child_id": None,
        "private": False,
        "public": False,
    },
    "Problem": {
        "type": "about:blank",
        "title": "Unprocessable Entity",
        "status": 422,
        "code": "invalid_request",
        "detail": "input: this field is required",
        "errors": [{"field": "input", "message": "this field is required"}],
    },
}
"""Examples of events and responses, by the name of their schema."""
