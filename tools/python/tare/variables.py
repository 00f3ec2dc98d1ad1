"""The program's variables, and the names by which the objects behind them are reached."""

import collections
import gc
import inspect
import json
import re
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from . import lines

# A dict with more entries is named as a whole, like a list.
_MOST_KEYS_NAMED = 8
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)

# Each is what to do, and why.
_CURES_BY_TYPE = {
    "_lru_cache_wrapper": ("give the cache a small maxsize, or call its cache_clear()", "it keeps every result"),
    "EvalLoopContainer": (
        "set eval_accumulation_steps, or pass preprocess_logits_for_metrics to the Trainer",
        "it gathers the logits of all batches on the GPU",
    ),
}
_CURE_FOR_EXCEPTION = (
    "keep str(error) in place of {}, and do any retry after the except block has ended",
    "an exception's traceback keeps the variables of all the functions that it has come through",
)


class Path(NamedTuple):
    """How an object is reached. It is closed at the first list or model, since all in that are one holder."""

    expression: str
    scope: str
    kind: str = ""  # "a list", once it is closed.
    is_code: bool = True
    cure: tuple[str, str] = ("", "")

    def closed_at(self, value: object) -> "Path":
        if self.kind:
            return self
        name = "tensor" if issubclass(type(value), torch.Tensor) else type(value).__name__
        return self._replace(kind=f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}")

    def then(self, step: str) -> "Path":
        return self if self.kind or not self.is_code else self._replace(expression=self.expression + step)

    def words(self) -> tuple[str, str, str, str]:
        name = f"`{self.expression}`" if self.is_code else self.expression
        return name, f"{self.kind} in {self.scope}" if self.scope else self.kind, *self.cure


def frames_of_program() -> Iterator[types.FrameType]:
    """Of all threads, the outermost first."""
    innermost_frames = sys._current_frames()
    innermost_frames[threading.get_ident()] = sys._getframe(1)  # A frame that held itself would be a reference cycle.
    for innermost in innermost_frames.values():
        frames = []
        frame: types.FrameType | None = innermost
        while frame is not None:
            if not lines.is_tares(frame.f_code.co_filename):
                frames.append(frame)
            frame = frame.f_back
        yield from reversed(frames)


def _may_be_written_back(frame: types.FrameType) -> bool:
    """A debugger, or anything else that traces the frame, sets its variables from that copy."""
    tracer = sys.gettrace()
    return tracer is not None and (frame.f_trace is not None or getattr(tracer, "__module__", "") != "tare.steps")


def variables_of(frame: types.FrameType, note: str = "") -> list[tuple[object, Path]]:
    variables = frame.f_locals
    found = list(variables.items())
    is_function = bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)
    # Before Python 3.13 this is a copy that the frame keeps, and it would keep its values alive.
    if is_function and type(variables) is dict and not _may_be_written_back(frame):
        variables.clear()
    scope = f"{frame.f_code.co_name}(){note}" if is_function else ""
    return [(value, Path(name, scope)) for name, value in found if not name.startswith("__")]


def _attributes_of(value: object) -> dict[str, Any]:
    """It runs none of the object's own code."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return dict(attributes) if isinstance(attributes, (dict, types.MappingProxyType)) else {}


def _are_alike(items: list[tuple[str, object]]) -> bool:
    """Whether they are a series, such as a result for each fold, and not the fields of a record."""
    kinds = [type(value) for _, value in items if gc.is_tracked(value) and type(value) is not list]
    stems = {re.sub(r"\d+", "", key) for key, _ in items}
    return len(stems) < len(items) or any(kinds.count(kind) > 2 for kind in kinds)


def _items_of(mapping: dict[Any, Any], path: Path) -> Iterator[tuple[object, Path]]:
    items = list(dict.items(mapping))
    is_record = len(items) <= _MOST_KEYS_NAMED and all(type(key) is str for key, _ in items)
    if not is_record or _are_alike(items):
        path = path.closed_at(mapping)
    for key, value in items:
        yield key, path
        yield value, path if path.kind else path.then(f"[{json.dumps(key, ensure_ascii=False)}]")


def _members_of_module(module: Any, path: Path) -> Iterator[tuple[object, Path]]:
    for name, value in _attributes_of(module).items():
        if name == "_modules":
            yield from ((child, path.then(f"[{key}]" if key.isdigit() else f".{key}")) for key, child in value.items())
        else:
            yield value, path.then(f".{name}")


def _is_users_function(function: object) -> bool:
    return type(function) is types.FunctionType and lines.is_users(function.__code__.co_filename)


def children_of(value: Any, path: Path) -> Iterator[tuple[object, Path]]:
    kind = type(value)
    if issubclass(kind, (types.ModuleType, types.CodeType)) or str(kind.__module__).startswith("tare."):
        return
    if kind.__name__ in _CURES_BY_TYPE:
        path = path._replace(cure=_CURES_BY_TYPE[kind.__name__])
    elif issubclass(kind, (BaseException, types.TracebackType)) and not path.cure[0]:
        action, why = _CURE_FOR_EXCEPTION
        kept = f"the exception in `{path.expression}`" if path.is_code else "the exception"
        path = path._replace(cure=(action.format(kept), why))
    if issubclass(kind, _SEQUENCES):
        path = path.closed_at(value)
        yield from ((item, path) for item in gc.get_referents(value) if not isinstance(item, type))
    elif issubclass(kind, dict):
        yield from _items_of(value, path)
    elif issubclass(kind, torch.nn.Module):
        yield from _members_of_module(value, path)
    elif kind is types.FunctionType:
        scope = f"the closure of {value.__name__}(), which is kept by {path.words()[0]}"
        has_names = _is_users_function(value) and (path.is_code or not path.kind)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield cell, Path(name, scope, cure=path.cure) if has_names else path.closed_at(value)
        yield from ((item, path.closed_at(value)) for item in (value.__defaults__, value.__kwdefaults__))
        yield from ((item, path.then(f".{name}")) for name, item in list(vars(value).items()))
    elif kind is types.MethodType and path.is_code and _is_users_function(value.__func__):
        scope = f"{value.__func__.__qualname__}(), which is kept by {path.words()[0]}"
        yield value.__self__, Path("self", scope, cure=path.cure)
    elif kind.__name__ == "ndarray":  # It hides its objects from the garbage collector.
        yield from ((item, path.closed_at(value)) for item in (value.flat if value.dtype == object else ()))
    elif kind is types.FrameType:
        if not lines.is_tares(value.f_code.co_filename):
            note = f", whose frame is kept by {path.words()[0]}"
            yield from (
                (item, own._replace(cure=path.cure) if path.is_code or not path.kind else path)
                for item, own in variables_of(value, note)
            )
    elif issubclass(kind, type):
        module = getattr(sys.modules.get(value.__module__), "__file__", None)
        if value.__module__ == "__main__" or (isinstance(module, str) and lines.is_users(module)):
            yield from ((item, Path(f"{value.__name__}.{name}", "")) for name, item in vars(value).items())
    else:
        attributes = _attributes_of(value)
        yield from ((item, path.then(f".{name}")) for name, item in attributes.items())
        if kind is types.GeneratorType:
            yield value.gi_frame, path
        # Slots, and whatever an object that is written in C has.
        rest = path if issubclass(kind, (BaseException, types.TracebackType, types.CellType)) else path.closed_at(value)
        yield from ((item, rest) for item in gc.get_referents(value))
