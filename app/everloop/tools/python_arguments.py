"""Decides which parameters of a Python tool the model fills, and turns its JSON into their values.

The others get the `ToolContext` or a shared thing. A tool whose arguments would let the model supply one is refused.
"""

import inspect
from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, PydanticUndefined
from pydantic_settings import BaseSettings

from everloop.domain import jsontext
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.tools.arguments import BadArguments
from everloop.tools.parameters import OPTIONAL, Parameters, Unusable, bare_type
from everloop.tools.plugin_types import MemoryContext, ProviderContext, ToolContext
from everloop.tools.shared import SharedThings

_CONTEXTS = (ToolContext, MemoryContext, ProviderContext)


class PythonArguments:
    """The arguments of one Python tool. Raises `Unusable` if a parameter can be filled by nobody."""

    def __init__(self, name: str, parameters: Parameters, shared: SharedThings) -> None:
        self.contexts: list[str] = []
        """The parameters that get the `ToolContext`."""
        self.shared: dict[str, Any] = {}
        """The type of the shared thing that each of these parameters gets."""
        # Fields are numbered and aliased, so a parameter may share its name with an attribute of BaseModel.
        self._fields: dict[str, Parameter] = {}
        self._rest: Parameter | None = None
        for position, each in enumerate(parameters.open):
            is_single = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            _refuse_fastapi_dependency(each)
            if is_single and bare_type(each.annotation) is ToolContext:
                self.contexts.append(each.name)
            elif (kind := shared.type_for(each.annotation, parameters)) and is_single:
                self.shared[each.name] = kind
            elif each.kind is each.VAR_KEYWORD:
                self._rest = each
            else:
                self._fields[f"field_{position}"] = each
        self._reserved = {*self.contexts, *self.shared, *parameters.bound}
        try:
            self._model = self._build_model(name)
            classes = set(_classes_in(self._model.__pydantic_core_schema__))
            _refuse_what_is_not_the_models(classes)
            shared.leave_to_model(classes, name)
            self._schema = self._model.model_json_schema(schema_generator=_SchemaGenerator)
        except PydanticUserError as error:
            raise Unusable(self._blame(shared) or error.message) from None

    def schema(self, descriptions: Mapping[str, str]) -> Json:
        """Return the JSON Schema. A description that an annotation gives comes before one of these."""
        descriptions = {**descriptions, **self._texts_in_annotations()}
        properties = {
            name: ({"description": descriptions[name]} if descriptions.get(name) else {}) | _untitled(part)
            for name, part in self._schema["properties"].items()
        }
        return _untitled(self._schema) | {"properties": properties}

    def values(self, arguments: Json) -> dict[str, Any]:
        """Return the value of each parameter that the model fills, or raise `BadArguments`."""
        if taken := self._reserved.intersection(arguments):
            raise BadArguments(_describe_faults([f"{min(taken)}: This tool takes no such argument"]))
        try:
            validated = self._validate(jsontext.dump(arguments))
        except ValidationError as error:
            raise BadArguments(invalid_arguments(error).text) from None
        values = {
            each.name: vars(validated)[key]
            for key, each in self._fields.items()
            if each.name in arguments or not _is_stand_in(each.default)
        }
        return values | ({self._rest.name: validated.model_extra} if self._rest else {})

    def _texts_in_annotations(self) -> dict[str, str]:
        marks = ((p.name, mark) for p in self._fields.values() for mark in getattr(p.annotation, "__metadata__", ()))
        return {name: mark for name, mark in marks if isinstance(mark, str)}

    def _validate(self, text: str) -> BaseModel:
        try:
            return self._model.model_validate_json(text)
        except ValidationError as error:
            # Strict models refuse some JSON that fits their schema: 1.0 as an integer, or a date that has been
            # through a `before` validator. The schema has already checked these values' types.
            if not all(fault["type"].endswith("_type") for fault in error.errors()):
                raise
        return self._model.model_validate_json(text, strict=False)

    def _build_model(self, name: str) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for key, each in self._fields.items():
            kind, default = each.annotation, PydanticUndefined if each.default is each.empty else each.default
            if each.kind is each.VAR_POSITIONAL:
                kind, default = list[kind], []  # type: ignore[valid-type]
            elif _is_stand_in(default):
                default = Field(default_factory=lambda: None)
            fields[key] = Annotated[kind, Field(alias=each.name)], default
        members: dict[str, Any] = {"model_config": ConfigDict(extra="allow" if self._rest else "forbid")}
        if self._rest:
            members["__annotations__"] = {"__pydantic_extra__": dict[str, self._rest.annotation]}  # type: ignore[name-defined]
        return create_model(name, __base__=type(name, (BaseModel,), members), **fields)

    def _blame(self, shared: SharedThings) -> str | None:
        """Say which parameter has a type that JSON cannot give."""
        for each in filter(None, (*self._fields.values(), self._rest)):
            try:
                TypeAdapter(each.annotation).json_schema()
            except PydanticUserError as error:
                if error.code in ("schema-for-unknown-type", "invalid-for-json-schema"):
                    lack = shared.lack_of(each.annotation)
                    return f"the model cannot write its parameter {each.name} as JSON, and {lack}"
        return None


class _SchemaGenerator(GenerateJsonSchema):
    """Leaves out a default that is not JSON, such as infinity, for which a provider would refuse the whole request."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def encode_default(self, dft: Any) -> Any:
        encoded = super().encode_default(dft)
        try:
            return jsontext.parse(jsontext.dump(encoded))
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from None


def invalid_arguments(error: ValidationError) -> Result:
    """Build the error result that lists, for the model, what is wrong with a call's arguments."""
    faults = [f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors()]
    return Result.error(_describe_faults(faults))


def _describe_faults(faults: list[str]) -> str:
    return f"The arguments cannot be used. {'; '.join(faults)}. Fix them and call again."


def _untitled(schema: Json) -> Json:
    """Remove pydantic's title, which only repeats a name, and costs tokens in every prompt."""
    return {key: value for key, value in schema.items() if key != "title"}


def _is_stand_in(default: Any) -> bool:
    """Return whether this default must not be passed: that of an optional key, or of a field with a factory."""
    return default is OPTIONAL or type(default).__name__ == "_HAS_DEFAULT_FACTORY_CLASS"


def _classes_in(core_schema: Any) -> Iterator[type]:
    """Yield the classes that validation could build, behind any container, alias or subclass that pydantic knows."""
    unvisited, seen = [core_schema], set()
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, dict | list | tuple) and id(node) not in seen:
            seen.add(id(node))
            unvisited += node.values() if isinstance(node, dict) else node
        elif inspect.isclass(node):
            yield node


def _refuse_fastapi_dependency(parameter: Parameter) -> None:
    """A route's function may be listed as a tool, and its dependency may be the user who is logged in."""
    marks = parameter.default, *getattr(parameter.annotation, "__metadata__", ())
    if any(
        base.__module__ == "fastapi.params" and base.__name__ == "Depends" for m in marks for base in type(m).__mro__
    ):
        raise Unusable(
            f"its parameter {parameter.name} is a FastAPI dependency, which the model would then supply. "
            "Call it from a tool that takes a `ToolContext`, or what a @lifespan yields"
        )


def _refuse_what_is_not_the_models(classes: set[type]) -> None:
    for kind in classes:
        if kind.__module__ == "everloop.hooks.events" and hasattr(kind, "point"):
            raise Unusable(f"it takes the event {kind.__name__}, so it is a hook. List it under `hooks`")
        if BaseSettings in kind.__mro__:
            raise Unusable(
                f"its arguments contain the settings {kind.__name__}, which the model would then supply. "
                "Yield them from a @lifespan, and import that lifespan in a plugin"
            )
        if any(context in kind.__mro__ for context in _CONTEXTS):
            raise Unusable(
                f"its arguments contain {kind.__name__}, which the model would then supply. "
                "Take the context in a parameter of its own, as in `context: ToolContext`"
            )
