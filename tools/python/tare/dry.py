"""A dry run: ops on large tensors work out only their results' shapes, on PyTorch's meta device.

Small tensors that do not depend on large ones still get their values, since scripts branch on masks and counters.
"""

from typing import Any

import torch

from . import lines, private
from .device import Device
from .tensor_lists import map_tensors, tensors_in

_MOST_ELEMENTS_COMPUTED = 1 << 16
_RANDOM_FILLS = {"uniform_", "normal_"}
_CHANGES_OF_SHAPE = {"set_", "as_strided_", "squeeze_", "unsqueeze_", "t_", "transpose_", "_unsafe_view"}
_MOST_LINES_TOLD = 3


def _is_small(tensor: torch.Tensor) -> bool:
    return bool(tensor.numel() <= _MOST_ELEMENTS_COMPUTED)


class DryRun:
    def __init__(self, device: Device) -> None:
        self._device = device
        # A key is put in or taken out whenever a new storage of the GPU has it, so a dead one does no harm.
        self._without_values: set[int] = set()
        self._lines_told: set[tuple[str, int]] = set()

    def run(
        self,
        op: private.Op,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        inputs: list[torch.Tensor],
        written: list[torch.Tensor],
        is_on_gpu: bool,
    ) -> Any:
        name = private.name_of(op)
        on_gpu = [tensor for tensor in inputs if self._device.has(tensor)]
        if name in _CHANGES_OF_SHAPE:
            return op(*args, **kwargs)
        if not is_on_gpu and not on_gpu:
            return args[0] if self._initialises_weights(name, written) else op(*args, **kwargs)

        has_values = not any(private.key_of(tensor) in self._without_values for tensor in on_gpu)
        is_cheap = has_values and all(map(_is_small, inputs))
        if written and all(tensor.numel() for tensor in written) and all(private.returns_of(op)):
            return op(*args, **kwargs) if is_cheap else self._skip_write(op, written)
        try:
            shapes = self._run_on_meta(op, args, kwargs, bool(inputs))
        except (RuntimeError, NotImplementedError) as error:
            if not has_values:
                return self._mark_new(self._without_meta(op, args, kwargs, error), inputs, has_values=False)
            shapes = None
        if shapes is None or (is_cheap and all(map(_is_small, tensors_in([shapes])))):
            return self._mark_new(op(*args, **kwargs), inputs, has_values=True)
        if not is_on_gpu:
            self._tell_of_read()
        if written and all(private.returns_of(op)):
            for tensor, shape in zip(written, tensors_in([shapes]), strict=True):
                tensor.set_(self._empty(shape, is_on_gpu))
            return self._skip_write(op, written)
        return self._mark_new(
            map_tensors(lambda shape: self._empty(shape, is_on_gpu), shapes), inputs, has_values=False
        )

    def _initialises_weights(self, name: str, written: list[torch.Tensor]) -> bool:
        """A model is usually made on the cpu and then moved, and filling it there would take all its memory."""
        if len(written) != 1 or _is_small(written[0]) or not name.endswith("_"):
            return False
        return name in _RANDOM_FILLS or isinstance(written[0], torch.nn.Parameter)

    def _run_on_meta(self, op: private.Op, args: tuple[Any, ...], kwargs: dict[str, Any], has_inputs: bool) -> Any:
        def to_meta(tensor: torch.Tensor) -> torch.Tensor:
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")

        named = {name: map_tensors(to_meta, value) for name, value in kwargs.items() if name != "generator"}
        if "device" in named or not has_inputs:
            named["device"] = torch.device("meta")
        if "generator" in kwargs:
            named["generator"] = None
        return op(*map_tensors(to_meta, args), **named)

    def _without_meta(self, op: private.Op, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception) -> Any:
        if torch.Tag.data_dependent_output in op.tags or self._device.thread.function in ("repr", "format"):
            self._tell_of_read()
            return op(*args, **kwargs)
        name = private.name_of(op)
        is_mask_known = name == "index" and not any(
            private.key_of(index) in self._without_values for index in tensors_in(args[1]) if self._device.has(index)
        )
        if is_mask_known or name == "_pack_padded_sequence":
            return op(*args, **kwargs)
        if torch.Tag.dynamic_output_shape not in op.tags:
            if not isinstance(error, NotImplementedError):
                raise error
            return op(*args, **kwargs)  # It has no meta kernel, so it works on the zeros.
        file, line = lines.users_line()
        raise RuntimeError(
            f"{name} at {file}:{line} needs real values to know the shape of its result, and a dry run "
            "has none; run without --dry"
        ) from None

    def _skip_write(self, op: private.Op, written: list[torch.Tensor]) -> Any:
        self._without_values.update(private.key_of(tensor) for tensor in written if self._device.has(tensor))
        count = len(private.returns_of(op))
        return None if count == 0 else written[0] if count == 1 else tuple(written)

    def _empty(self, shape: torch.Tensor, is_on_gpu: bool) -> torch.Tensor:
        if shape.numel() == 0:
            return torch.empty(shape.shape, dtype=shape.dtype, device="cpu")
        return self._device.without_data(shape, is_on_gpu)

    def _mark_new(self, result: Any, inputs: list[torch.Tensor], has_values: bool) -> Any:
        keys = {private.key_of(tensor) for tensor in tensors_in([result])} - {private.key_of(one) for one in inputs}
        if has_values:
            self._without_values -= keys
        else:
            self._without_values |= keys
        return result

    def _tell_of_read(self) -> None:
        if len(self._lines_told) < _MOST_LINES_TOLD:
            file, line = lines.users_line()
            self._lines_told.add((file, line))
            self._device.say_once(
                f"{file}:{line} reads values that a dry run does not have, and gets zeros; "
                "if it branches on them, a real run may go another way"
            )
