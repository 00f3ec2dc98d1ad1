"""The GPUs that can be asked for by name."""

import dataclasses
import re

from . import _engine
from .device import Card

_MIB = 1 << 20
# What the driver and the CUDA context take depends on the card and the versions. This is a typical amount.
_CONTEXT = 512 * _MIB

# Each has the total that nvidia-smi shows for it.
CARDS = {
    "rtx3060": Card("NVIDIA GeForce RTX 3060", 12288 * _MIB, _CONTEXT, (8, 6)),
    "t4": Card("Tesla T4", 15360 * _MIB, _CONTEXT, (7, 5)),
    "v100": Card("Tesla V100", 16384 * _MIB, _CONTEXT, (7, 0)),
    "l4": Card("NVIDIA L4", 23034 * _MIB, _CONTEXT, (8, 9)),
    "rtx3090": Card("NVIDIA GeForce RTX 3090", 24576 * _MIB, _CONTEXT, (8, 6)),
    "rtx4090": Card("NVIDIA GeForce RTX 4090", 24564 * _MIB, _CONTEXT, (8, 9)),
    "a100-40gb": Card("NVIDIA A100 40GB", 40960 * _MIB, _CONTEXT, (8, 0)),
    "a100": Card("NVIDIA A100 80GB", 81920 * _MIB, _CONTEXT, (8, 0)),
    "h100": Card("NVIDIA H100 80GB", 81559 * _MIB, _CONTEXT, (9, 0)),
}


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|80gb|[^a-z0-9]", "", name.lower())


def choose_card(capacity: int | str | None, gpu: str | None) -> Card:
    """A capacity replaces that of the card."""
    size = _engine.parse_bytes(capacity) if isinstance(capacity, str) else capacity
    if size is not None and not 0 < size < 1 << 50:
        raise ValueError(f"the capacity is {capacity}, but must be above 0 and below 2^50 bytes")
    if gpu is None:
        if size is None:
            raise ValueError('give a capacity, such as "4GiB", or the name of a GPU')
        return Card("a simulated GPU", size)
    for name, card in CARDS.items():
        if _plain(name) == _plain(gpu):
            return card if size is None else dataclasses.replace(card, capacity=size)
    raise ValueError(f"there is no GPU '{gpu}'; choose from {', '.join(CARDS)}, or give a capacity")
