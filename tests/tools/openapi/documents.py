"""Builds small OpenAPI documents, and the entries that name them."""

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def document(paths, version="3.0.3", schemas=None, **more):
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}, **more}


def entry(source, url, *operations, **more):
    return {
        "type": "openapi",
        "name": "api",
        "document": source,
        "url": url,
        "operations": operations or ["act"],
        **more,
    }


def act(*parameters, body=None, kind="application/json", required=True, **content):
    operation = {"operationId": "act", "parameters": parameters}
    return operation | (
        {"requestBody": {"required": required, "content": {kind: {"schema": body, **content}}}} if body else {}
    )


def parameter(name, place="query", schema=None, **more):
    return {"name": name, "in": place, "schema": schema or {}, **more}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def object_of(*required, **properties):
    return {"type": "object", "properties": properties, "required": required}
