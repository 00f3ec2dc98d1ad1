"""Dropout and attention save other things on CUDA than on a cpu. These versions save what CUDA's do."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import private
from .device import Device

_DROPOUT = torch.ops.aten.dropout.default
_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def _attend(*args: Any, **kwargs: Any) -> Any:
    """The script may have allowed only kernels that the cpu lacks."""
    if torch.backends.cuda.math_sdp_enabled():
        return private.run_decomposed(_ATTENTION, *args, **kwargs)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return private.run_decomposed(_ATTENTION, *args, **kwargs)


class EfficientAttention(torch.autograd.Function):
    """It keeps no scores, and its backward computes them again with the same random numbers."""

    @staticmethod
    def forward(ctx: Any, device: Device, settings: tuple[Any, ...], options: dict[str, Any], *inputs: Any) -> Any:
        query, _, value, _ = inputs
        ctx.device, ctx.settings, ctx.options = device, settings, options
        batch, heads, length, _ = query.shape
        result = query.new_empty(batch, length, heads, value.shape[-1])
        with private.unseen():
            ctx.random_state = torch.get_rng_state()
            if not device.is_dry:
                result.transpose(1, 2).copy_(_attend(*inputs, *settings, **options))
            result = result.transpose_(1, 2)
        log_sums = query.new_empty(batch, heads, -(-length // 32) * 32, dtype=torch.float32)
        ctx.save_for_backward(*inputs, result, log_sums)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        *inputs, mask, _, _ = ctx.saved_tensors
        gradients = [torch.empty_like(one) for one in inputs]
        if not ctx.device.is_dry:
            with private.unseen(), private.without_function_mode(), torch.random.fork_rng(devices=[]):
                torch.set_rng_state(ctx.random_state)
                with torch.enable_grad():
                    leaves = [one.detach().requires_grad_() for one in inputs]
                    result = _attend(*leaves, mask, *ctx.settings, **ctx.options)
                for room, values in zip(gradients, private.plain_gradients(result, leaves, gradient), strict=True):
                    room.copy_(values)
        return None, None, None, *gradients, None


def install(device: Device, kernels: private.Kernels) -> None:
    def dropout(x: torch.Tensor, p: float, train: bool) -> torch.Tensor:
        with private.without_function_mode():
            if train and 0 < p < 1 and device.has(x):
                return torch.ops.aten.native_dropout(x, p, train)[0]  # Its mask has a byte for each element.
            return private.run_decomposed(_DROPOUT, x, p, train)

    def attention(query: Any, key: Any, value: Any, mask: Any = None, *settings: Any, **options: Any) -> Any:
        with private.without_function_mode():
            may_fuse = torch.backends.cuda.mem_efficient_sdp_enabled() or torch.backends.cuda.flash_sdp_enabled()
            has_dropout = may_fuse and bool(settings) and settings[0] > 0
            is_plain = query.dim() == 4 and query.shape[:2] == key.shape[:2] == value.shape[:2]
            # Without dropout, the cpu has a fused kernel of its own, which saves the same.
            if has_dropout and is_plain and device.has(query) and not (mask is not None and mask.requires_grad):
                return EfficientAttention.apply(device, settings, options, query, key, value, mask)
            return _attend(query, key, value, mask, *settings, **options)

    kernels.replace(_DROPOUT, dropout, "AutogradCPU")
    kernels.replace(_ATTENTION, attention, "AutogradCPU")
