"""Reads the parameters of a plugin's callable, with their types, and passes values for them."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, ParamSpecArgs, ParamSpecKwargs, Union, get_args, get_origin, get_type_hints

from typing_inspection.introspection import AnnotationSource, inspect_annotation
from typing_inspection.typing_objects import is_unpack

from everloop.tools.callables import globals_of, is_generator, layers
from everloop.tools.plugin_types import ToolContext


class Unusable(Exception):
    """A callable cannot serve as what it was declared to be. The message says why, and what to change."""


OPTIONAL = object()
"""The default of a parameter that may be left out, and is then not passed."""


class Parameters:
    """The parameters that a callable leaves for its caller to fill. Raises `Unusable` if they cannot be known."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # `functools.singledispatch` fails unless it gets a positional argument.
        self._dispatches = inspect.isfunction(function) and {"dispatch", "registry"} <= vars(function).keys()
        self.globals = globals_of(function)
        self._signature = _signature(function)
        # A signature offers what a partial has bound as a default. The model must neither see nor replace that.
        self.bound = {name for layer in layers(function) if isinstance(layer, partial) for name in layer.keywords}
        """The names of the keywords that a partial supplies."""
        left = [each for each in self._signature.parameters.values() if each.name not in self.bound]
        typed = [each.replace(annotation=self._resolve(each.annotation, each.name)) for each in left]
        typed = [each for parameter in typed for each in _unpacked(parameter) if each.name not in self.bound]
        self.open = [each for each in typed if not _takes_anything(each)]
        """Each has its type as its annotation. `*args` and `**kwargs` are listed only if they have a type."""
        if (untyped := len(typed) - len(self.open)) == 2 or (untyped and not (self.open or self.bound)):
            raise Unusable(
                "it takes *args or **kwargs of any type, so its parameters are unknown. Name them. "
                "If it has a decorator, apply @functools.wraps to the function that the decorator returns"
            )
        if left and left[0].name in ("self", "cls") and left[0].annotation is Parameter.empty:
            raise Unusable(f"it is a method with no object for `{left[0].name}`. Take it from an instance of its class")
        _refuse_misleading(function, self.open)
        self._refuse_if_wrapper_differs()

    def return_type(self) -> Any:
        return self._resolve(self._signature.return_annotation, "its result")

    def bind(self, values: Mapping[str, Any]) -> Callable[[], Any]:
        """Return a call of the function. `values` has a list for `*args` and a dict for `**kwargs`."""
        args, kwargs = self._arguments(values)
        return partial(self._function, *args, **kwargs)

    def _arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        # Names are used where they can be, since a decorator may look for an argument among the keywords.
        by_position = self._dispatches or any(each.kind is each.VAR_POSITIONAL for each in self.open)
        for each in self.open:
            if each.kind is each.VAR_POSITIONAL:
                args += values.get(each.name, ())
            elif each.kind is each.VAR_KEYWORD:
                kwargs |= values.get(each.name, {})
            elif each.kind is each.POSITIONAL_ONLY or (by_position and each.kind is each.POSITIONAL_OR_KEYWORD):
                args.append(values.get(each.name, each.default))
            elif each.name in values:
                kwargs[each.name] = values[each.name]
        return args, kwargs

    def _refuse_if_wrapper_differs(self) -> None:
        """`functools.wraps` makes a wrapper claim the parameters of what it wraps, even if it takes others."""
        try:
            outer = _signature(self._function, follow_wrapped=False)
        except Unusable:
            return
        args, kwargs = self._arguments({each.name: {} for each in self.open})
        try:
            outer.bind(*args, **kwargs)
        except TypeError as error:
            raise Unusable(f"its decorator takes other parameters than the function inside it ({error})") from None

    def _resolve(self, annotation: Any, name: str) -> Any:
        """Evaluate one annotation, so that another which the service does not need may be wrong."""
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={name: annotation})
        local = {each.__name__: each for each in getattr(self._function, "__type_params__", ())}
        while True:
            try:
                return get_type_hints(holder, self.globals, local, include_extras=True)[name]
            except NameError as error:
                if error.name in self.globals or not _import_for_type_checking(error.name, self.globals):
                    advice = "Define or import it at the top level of the module"
                    raise Unusable(f"the annotation of {name} cannot be resolved ({error}). {advice}") from None


def bare_type(annotation: Any) -> Any:
    """Return a type without the `Annotated` or the `| None` around it."""
    origin, members = get_origin(annotation), [each for each in get_args(annotation) if each is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(members) == 1):
        return bare_type(members[0])
    return annotation


def _unpacked(parameter: Parameter) -> list[Parameter]:
    """Return a parameter for each key of `**kwargs: Unpack[SomeTypedDict]`. Any other parameter stays as it is."""
    if not is_unpack(get_origin(parameter.annotation)):
        return [parameter]
    (keys,) = get_args(parameter.annotation)
    if not (inspect.isclass(keys) and hasattr(keys, "__required_keys__")):
        raise Unusable(f"its parameter {parameter.name} unpacks something other than a plain TypedDict. Name each part")
    unpacked = []
    for name, annotation in get_type_hints(keys, include_extras=True).items():
        key = inspect_annotation(annotation, annotation_source=AnnotationSource.TYPED_DICT)
        # `__required_keys__` is wrong about a `Required` or a `NotRequired` in an annotation that is a string.
        is_required = "required" in key.qualifiers or (
            name in keys.__required_keys__ and "not_required" not in key.qualifiers
        )
        kind = Annotated[key.type, *key.metadata] if key.metadata else key.type
        default = Parameter.empty if is_required else OPTIONAL
        unpacked.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
    return unpacked


def _takes_anything(parameter: Parameter) -> bool:
    is_untyped = parameter.annotation in (Any, object) or isinstance(
        parameter.annotation, ParamSpecArgs | ParamSpecKwargs
    )
    return is_untyped and parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _signature(function: Callable[..., Any], **options: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    try:
        return inspect.signature(function, **options)
    except (TypeError, ValueError) as error:
        raise Unusable(f"its parameters cannot be read ({error}). Call it from a function of your own") from None


def _refuse_misleading(function: Callable[..., Any], parameters: list[Parameter]) -> None:
    """Refuse the callables that would seem to work, and would not do what their author means."""
    for layer in layers(function):
        if inspect.isclass(layer) and any("__call__" in vars(base) for base in layer.__mro__):
            raise Unusable(f"it is a class whose instances are callable. Use an instance, as in {layer.__name__}()")
        if type(layer).__name__ == "_lru_cache_wrapper":
            _refuse_uncacheable(layer, parameters)


def _refuse_uncacheable(cached: Callable[..., Any], parameters: list[Parameter]) -> None:
    if is_generator(cached) or any(map(inspect.iscoroutinefunction, layers(cached))):
        raise Unusable("functools would cache its coroutine or generator, which can run only once")
    for each in parameters:
        kind = bare_type(each.annotation)
        if kind is ToolContext or (get_origin(kind) or kind).__hash__ is None:
            raise Unusable(f"its parameter {each.name} cannot be the key of a cache. Cache a helper instead")


def _import_for_type_checking(name: str | None, names: dict[str, Any]) -> bool:
    """Run the import that gives a module this name only under `if TYPE_CHECKING`. Return whether that worked."""
    source = "".join(linecache.getlines(names.get("__file__", ""), names))
    blocks = (n for n in ast.parse(source).body if isinstance(n, ast.If) and "TYPE_CHECKING" in ast.unparse(n.test))
    for statement in (each for block in blocks for each in block.body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [each for each in statement.names if (each.asname or each.name.split(".")[0]) == name]
            if statement.names:
                with suppress(ImportError):
                    exec(ast.unparse(statement), names)
    return name in names
