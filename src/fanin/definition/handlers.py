"""Reading a handler's signature: what it takes, whether it is async, and what it returns."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from types import FunctionType, GenericAlias, SimpleNamespace
from typing import Any

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_KIND = _GENERATOR | inspect.CO_COROUTINE | inspect.CO_VARARGS


def awaited_with(handler: object) -> int | None:
    """0 or 1 for the commonest handlers, `async def f()` and `async def f(ctx)`, which need no closer look."""
    if type(handler) is FunctionType and handler.__defaults__ is None:
        code = handler.__code__
        if code.co_flags & _KIND == inspect.CO_COROUTINE and not code.co_kwonlyargcount and code.co_argcount < 2:
            return code.co_argcount
    return None


def _is_plain(handler: object) -> typing.TypeIs[FunctionType]:
    """Whether its code object tells all. Asking `inspect` costs more than running a step.

    A wrapper that names its parameters is taken at its word, since it may supply the others itself.
    """
    if type(handler) is not FunctionType:
        return False
    return not (handler.__code__.co_kwonlyargcount or handler.__code__.co_flags & inspect.CO_VARARGS)


def arguments_taken(handler: Callable[..., object], most: int = 1) -> int | None:
    """How many arguments to call it with, or `None` if it cannot do with `most`.

    A parameter with a default is left alone, as in `lambda n=n: ...`, unless it is named for the context or item.
    """
    if _is_plain(handler):
        code = handler.__code__
        required = code.co_argcount - len(handler.__defaults__ or ())
        names = code.co_varnames[: code.co_argcount]
        takes_any = False
    else:
        from annotationlib import Format

        try:
            parameters = inspect.signature(handler, annotation_format=Format.FORWARDREF).parameters.values()
        except ValueError:  # Some built-in functions have no signature.
            return 0
        if any(p.kind is p.KEYWORD_ONLY and p.default is p.empty for p in parameters):
            return None
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        required = sum(p.default is p.empty for p in positional)
        names = tuple(p.name for p in positional)
        takes_any = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if required > most:
        return None
    if takes_any or (most == 2 and names[1:2] == ("item",)):
        return most
    return required or int(names[:1] in (("ctx",), ("context",)))


def is_async(handler: Callable[..., object]) -> bool:
    if _is_plain(handler):
        return bool(handler.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)


def handler_problem(what: str, handler: object, *, item: bool = False) -> str | None:
    if not callable(handler):
        return f"{what} must be a function, not {handler!r:.80}. Pass the function itself, without calling it"
    if isinstance(handler, FunctionType) and handler.__code__.co_flags & _GENERATOR:
        return f"{what} is a generator, so its body would never run. Return a value instead of yielding"
    if item:
        return None if arguments_taken(handler, 2) == 2 else f"{what} must take (ctx, item)"
    return None if arguments_taken(handler) is not None else f"{what} must take (ctx) or nothing"


def sync_callback_problem(option: str, callback: object, most: int = 1) -> str | None:
    if not callable(callback) or arguments_taken(callback, most) is None:
        return f"{option} must be a function of one argument, not {callback!r:.80}"
    if is_async(callback):
        return f"{option} must be a plain function, not async. Do slow work in a step and read its result"
    return None


def return_type(handler: Callable[..., object]) -> Any:
    """The handler's return annotation, or `Any`. Other annotations may name what only a type checker imports."""
    if type(handler) is FunctionType and not hasattr(handler, "__wrapped__"):
        # The full search below costs more than running a step.
        with suppress(NameError, AttributeError, TypeError):
            annotation = handler.__annotations__.get("return", Any)
            if _needs_no_lookup(annotation := type(None) if annotation is None else annotation):
                return annotation
    function = _annotated(handler)
    if getattr(function, "__annotate__", None) is None and not getattr(function, "__annotations__", None):
        return Any
    from annotationlib import Format, get_annotations

    annotation = get_annotations(function, format=Format.FORWARDREF).get("return", Any)
    holder = SimpleNamespace(__annotations__={"return": annotation})
    scopes = getattr(function, "__globals__", {}), _enclosed(function)
    try:
        annotation = typing.get_type_hints(holder, *scopes, include_extras=True)["return"]
    except NameError, AttributeError, TypeError:
        return Any
    # A plain function that returns a coroutine has it awaited.
    origin: object = typing.get_origin(annotation)
    if origin in (Awaitable, Coroutine):
        return (Any, *typing.get_args(annotation))[-1]
    return annotation


def _needs_no_lookup(annotation: Any) -> bool:
    """Whether it is made of classes alone, such as `int` or `dict[str, list[User]]`."""
    if type(annotation) is GenericAlias:
        return annotation.__origin__ in (list, dict) and all(map(_needs_no_lookup, annotation.__args__))
    return isinstance(annotation, type) and annotation not in (Awaitable, Coroutine)


def _annotated(handler: Any) -> Any:
    """The function behind any layers of partials, decorators and callable objects."""
    handler = inspect.unwrap(handler)
    if isinstance(handler, partial):
        return _annotated(handler.func)
    return handler if inspect.isroutine(handler) else inspect.unwrap(type(handler).__call__)


def _enclosed(function: Any) -> dict[str, Any]:
    """An annotation that is a string may name a local class, which only the function's closure still knows."""
    variables = {}
    for place, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # It has no value yet.
            variables[function.__code__.co_freevars[place]] = cell.cell_contents
    return variables
