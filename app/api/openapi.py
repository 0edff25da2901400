"""The OpenAPI document: FastAPI's, with what no route's signature shows."""

import json
import re

from fastapi import FastAPI

from app.api.schemas.views import EventView, ProblemView
from app.domain.jsontext import Json

_REFERENCE = "#/components/schemas/{model}"


def document(app: FastAPI) -> Json:
    whole = FastAPI.openapi(app)
    components = whole["components"]
    for view in (EventView, ProblemView):
        schema = view.model_json_schema(ref_template=_REFERENCE, mode="serialization")
        components["schemas"] = schema.pop("$defs", {}) | components["schemas"] | {view.__name__: schema}
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    whole["security"] = [{"key": []}]
    # `View` keeps our classes apart from the domain's, which only an export shows. A client has no use for it.
    exported = "|".join(name for name in components["schemas"] if f"{name}View" in components["schemas"])
    text = re.sub(rf'(?<=["/])({exported})(?=")', r"Archived\1", json.dumps(whole))
    named: Json = json.loads(re.sub(r"(?<=[a-z])View(?![a-z])", "", text))
    return named
