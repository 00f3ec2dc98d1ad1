"""Finds who holds each tensor, by walking from the running program's variables through Python's objects and autograd's
nodes. What it finds goes into a census, from which tare's C++ works out the explanation."""

import collections
import contextlib
import gc
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import _engine, lines, private
from ._engine import HeldBy, Link
from .tensor_lists import tensors_in
from .variables import Path, children_of, frames_of_program, variables_of

_UNNAMED = Path("something that no variable names", "", "such as a hook or a library's cache", is_code=False)
HOOK_CYCLE = Path(
    "a tensor's hook",
    "",
    "from register_hook()",
    is_code=False,
    cure=(
        "let the hook capture a .detach() of its tensor, or call remove() on its handle",
        "a hook that refers to its own tensor makes a cycle that not even gc.collect() frees",
    ),
)


class Walk:
    def __init__(self, gpu: _engine.Gpu | None, real_device: str, has_failed: bool) -> None:
        self.census = _engine.Census(gpu)
        self.is_among_users_variables = True
        self._gpu = gpu
        self._real_device = real_device
        self._has_failed = has_failed
        # These keep what has been met alive until the walk ends, so that no id is used twice.
        self._seen: dict[int, object] = {}
        self._numbers: dict[int, tuple[int, object]] = {}
        self._named_models: set[int] = set()
        self._variables: dict[tuple[str, ...], int] = {}
        self._unlinked: list[tuple[int, Any]] = []
        self._captures: list[tuple[int, Link, object]] = []
        self._has_opaque_nodes = False

    def forget(self) -> None:
        """The walk can meet itself, and would then be a reference cycle that keeps all it has met."""
        vars(self).clear()

    def run(self) -> None:
        frames = list(frames_of_program())
        users = [frame for frame in frames if lines.is_users(frame.f_code.co_filename)]
        self.follow(root for frame in users for root in variables_of(frame))
        self.follow(self._roots_outside_frames())
        self._link_all()
        # A library's variables name only what the user's do not reach.
        self.is_among_users_variables = False
        self._seen.update(self._numbers)
        for frame in frames:
            if frame not in users and self.census.unexplained_bytes() > 0:
                roots = variables_of(frame)
                if self._has_failed:
                    self.follow(filter(_is_part_of_call, roots), HeldBy.RUNNING_OP)
                self.follow(roots)
        self._link_all()
        if self.census.unexplained_bytes() > 0:
            self._follow_the_rest()

    def _roots_outside_frames(self) -> Iterator[tuple[object, Path]]:
        for name, module in list(sys.modules.items()):
            attributes = vars(module) if type(module) is types.ModuleType else {}
            file = attributes.get("__file__")
            if name == "__main__" or (isinstance(file, str) and lines.is_users(file)):
                prefix = "" if name == "__main__" else f"{name}."
                yield from (
                    (value, Path(prefix + key, "")) for key, value in list(attributes.items()) if key[:2] != "__"
                )
        yield sys.exc_info()[1], Path("the exception that is being handled", "", is_code=False)
        yield getattr(sys, "last_value", None), Path("sys.last_value", "")

    def follow(self, roots: Iterable[tuple[object, Path]], held_by: HeldBy = HeldBy.USER) -> None:
        """Breadth first, so that each tensor gets its shortest name."""
        queue = collections.deque(roots)
        while queue:
            value, path = queue.popleft()
            kind = type(value)
            if id(value) in self._seen and issubclass(kind, torch.Tensor) and self.is_among_users_variables:
                self.meet(self._number_of(value), path, held_by)
            if id(value) in self._seen or not (gc.is_tracked(value) or kind.__name__ == "ndarray"):
                continue
            self._seen[id(value)] = value
            if issubclass(kind, torch.Tensor):
                self._hold(value, path, held_by)
            elif issubclass(kind, torch.optim.Optimizer) and "param_groups" in vars(value):  # Not a wrapper of one.
                self._hold(value, path, held_by)
                others = vars(value).items()
                queue.extend(
                    (one, path.then(f".{name}")) for name, one in others if name not in ("param_groups", "state")
                )
            elif issubclass(kind, torch.nn.Module):
                self._hold_model(value, path.closed_at(value), held_by)
                queue.extend(children_of(value, path))
                if (hooks := private.count_hooks(value)) > 2 and not self.census.remark:
                    self.census.remark = (
                        f"{path.words()[0]} has {hooks} hooks of one kind; if a loop registers them, call remove() on "
                        "each handle"
                    )
            else:
                queue.extend(children_of(value, path))

    def meet(self, held: int, path: Path, held_by: HeldBy) -> None:
        """A subclass hears of each way to a tensor or an optimizer, and not only of the first."""

    def _hold(self, value: object, path: Path, held_by: HeldBy) -> int:
        name = path.closed_at(value).words()
        if name not in self._variables:
            self._variables[name] = self.census.add_variable(*name)
        number = self._number_of(value)
        self.census.hold(number, held_by, self._variables[name])
        self.meet(number, path, held_by)
        return number

    def _hold_model(self, model: Any, path: Path, held_by: HeldBy, prefix: str = "") -> None:
        # The walk comes back to each child for its other attributes, when its tensors have their names already.
        if id(model) in self._named_models:
            return
        self._named_models.add(id(model))
        own = private.own_tensors_of(model)
        for kind in ("parameters", "buffers"):
            for name, tensor in own[kind].items():
                if tensor is not None:
                    is_in_eval = not vars(model).get("training", True)
                    self.census.name(self._hold(tensor, path, held_by), prefix + name, kind == "buffers", is_in_eval)
        for name, child in own["modules"].items():
            if child is not None:
                self._hold_model(child, path, held_by, f"{prefix}{name}.")

    def _number_of(self, value: Any) -> int:
        if id(value) not in self._numbers:
            if isinstance(value, torch.Tensor):
                number = self._add_tensor(value)
            elif isinstance(value, torch.optim.Optimizer):
                number = self.census.add_optimizer()
            else:
                name = value.name().removeprefix("torch::autograd::")
                self._has_opaque_nodes |= name == "CopySlices"
                has_run = not private.is_in_backward() and private.has_released_saved(value)
                number = self.census.add_node(name, private.number_of(value), has_run)
            self._numbers[id(value)] = number, value
            self._unlinked.append((number, value))
        return self._numbers[id(value)][0]

    def _add_tensor(self, tensor: torch.Tensor) -> int:
        key = private.key_of(tensor)
        size = counts_for = 0
        if self._gpu is None and key != 0 and str(tensor.device) == self._real_device:
            size = [tensor, *private.parts_of_sparse(tensor)][-1].untyped_storage().nbytes()
            counts_for = size if self._real_device == "cpu" else -(-size // 512) * 512
        shape = (
            tuple(tensor.shape) if key != 0 and not tensor.is_nested and not torch.nn.parameter.is_lazy(tensor) else ()
        )
        dtype = str(tensor.dtype).removeprefix("torch.")
        is_trainable = tensor.requires_grad and tensor.is_leaf
        return self.census.add_tensor(key, size, counts_for, shape, dtype, tensor.element_size(), is_trainable)

    def _link_all(self) -> None:
        while self._unlinked or self._captures:
            while self._unlinked:
                owner, value = self._unlinked.pop()
                for link, owned in _owned_by(value):
                    if link in (Link.CAPTURED, Link.PACKED):
                        # What a node keeps in any way is there for its backward.
                        self._captures.append((owner, link if isinstance(value, torch.Tensor) else Link.SAVED, owned))
                    elif owned is not None:
                        self.census.link(owner, self._number_of(owned), link)
            if self._captures:
                self._link_captured(*self._captures.pop())

    def _link_captured(self, owner: int, link: Link, captured: object) -> None:
        """Whatever tensors a hook or a ctx has, that no variable reaches by another way."""
        pending = [captured]
        while pending:
            value = pending.pop()
            if isinstance(value, torch.Tensor):
                self.census.link(owner, self._number_of(value), link)
            elif private.is_saved_tensor(value):
                pending.extend(private.parts_of_saved(value))
            elif id(value) not in self._seen and gc.is_tracked(value):
                self._seen[id(value)] = value
                if hasattr(type(value), "next_functions"):
                    self.census.link(owner, self._number_of(value), Link.PACKED)
                else:
                    pending.extend(child for child, _ in children_of(value, Path("", "")))

    def _is_unexplained(self, tensor: torch.Tensor) -> bool:
        # What a CopySlices node has saved cannot be seen, and the census works that out.
        if id(tensor) in self._numbers or (self._has_opaque_nodes and private.is_held_inside_pytorch(tensor)):
            return False
        return self._gpu is None or tensor.grad_fn is not None or self._gpu.has(private.key_of(tensor))

    def _follow_the_rest(self) -> None:
        """Tensors that no variable reaches: garbage, temporaries, and those in libraries' own objects."""
        everything = gc.get_objects()
        garbage = _engine.find_garbage(everything)
        kinds = {type(value).__name__ for value in garbage if _is_worth_naming(type(value))}
        around = f"through {' and '.join(sorted(kinds)[:3])}" if kinds else "which no variable reaches"
        path = Path("a reference cycle", "", around, is_code=False)
        self.follow(((value, path) for value in garbage), HeldBy.GARBAGE)
        self._link_all()

        tensors = [value for value in everything if issubclass(type(value), torch.Tensor)]
        for rank in range(3):
            for tensor in [one for one in tensors if _rank_of(one) == rank and self._is_unexplained(one)]:
                number = self._number_of(tensor)
                # After create_graph, a leaf and its gradient keep each other, which the engine sees for itself.
                if not (tensor.is_leaf and tensor.grad is not None and tensor.grad.requires_grad):
                    path = HOOK_CYCLE if private.hooks_of(tensor) and not tensor.is_leaf else _UNNAMED
                    is_temporary = self._has_failed and path is _UNNAMED and self.census.is_new(number)
                    self._hold(tensor, path, HeldBy.RUNNING_OP if is_temporary else HeldBy.USER)
            self._link_all()


def _rank_of(tensor: torch.Tensor) -> int:
    """Leaves own gradients, and results own what their graphs have saved, so they are looked at before those."""
    if tensor.requires_grad and tensor.is_leaf:
        return 0
    return 2 if private.is_held_inside_pytorch(tensor) else 1


def _is_part_of_call(root: tuple[object, Path]) -> bool:
    """A library's own tensors and arguments come and go with the call."""
    value, path = root
    if path.expression in ("args", "kwargs") and type(value) in (tuple, dict):
        return not any(map(gc.is_tracked, (one for one in gc.get_referents(value) if type(one) is not torch.Tensor)))
    return type(value) is torch.Tensor


def _is_worth_naming(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_users = kind.__module__ == "__main__" or (isinstance(file, str) and lines.is_users(file))
    return is_users or issubclass(kind, (torch.optim.Optimizer, BaseException))


def _owned_by(value: Any) -> Iterator[tuple[Link, Any]]:
    if isinstance(value, torch.Tensor):
        yield Link.BASE, private.base_of(value)
        yield from ((Link.BASE, part) for part in private.parts_of_sparse(value)[:-1])
        yield Link.GRAD_FN, value.grad_fn
        yield Link.GRAD, value.grad if value.is_leaf or value.retains_grad else None
        yield from ((Link.CAPTURED, hooks) for hooks in private.hooks_of(value))
    elif isinstance(value, torch.optim.Optimizer):
        yield from ((Link.PARAMETER, one) for group in vars(value).get("param_groups", ()) for one in group["params"])
        for state in vars(value).get("state", {}).values():
            tensors = tensors_in(state.values() if isinstance(state, dict) else [state])
            # The first gives the optimizer its line, so the count of steps, which is on the cpu, comes last.
            yield from ((Link.STATE, one) for one in sorted(tensors, key=lambda tensor: tensor.dim() == 0))
    else:
        for node, _ in value.next_functions:
            yield (Link.LEAF, node.variable) if hasattr(type(node), "variable") else (Link.INPUT, node)
        for data, unpack in private.saved_by(value):
            yield (Link.SAVED, data) if unpack is None else (Link.PACKED, (data, unpack))
        if attributes := getattr(value, "__dict__", None):  # A Function's ctx.
            yield Link.CAPTURED, attributes


@contextlib.contextmanager
def census_by(walk: Walk) -> Iterator[_engine.Census]:
    """Looking must free nothing, so the garbage collector rests meanwhile. The census keeps no object alive."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with private.unseen(), private.without_function_mode():
            census = walk.census
            try:
                walk.run()
            finally:
                walk.forget()
        yield census
    finally:
        if was_enabled:
            gc.enable()


def census_of(
    gpu: _engine.Gpu | None, real_device: str = "", has_failed: bool = False
) -> contextlib.AbstractContextManager[_engine.Census]:
    return census_by(Walk(gpu, real_device, has_failed))
