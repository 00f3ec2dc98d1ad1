"""Writes the samples in this folder with NumPy, PyTorch and safetensors. The tests need only the files."""

import gzip
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

here = Path(__file__).parent
grid = np.arange(24).reshape(2, 3, 4) - 5

for name, array, version in [
    ("float32", np.array([[1.5, -2, 3], [4, 5, 6]], "<f4"), (1, 0)),
    ("bool", np.array([True, False, True]), (1, 0)),
    ("scalar", np.array(-7, "<i8"), (1, 0)),
    ("empty", np.zeros((0, 3), "u1"), (1, 0)),
    ("fortran-big-int16-v2", np.asfortranarray(grid.astype(">i2")), (2, 0)),
    ("big-float64-v3", grid.astype(">f8"), (3, 0)),
    ("float16", np.array([1.5, -65504, 2**-24, -np.inf, np.nan], "<f2"), (1, 0)),
]:
    with open(here / f"{name}.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)

tensors = {
    "weight": torch.tensor([[1.5, -2, 3], [4, 5, 6]]),
    "double": torch.tensor(0.1, dtype=torch.float64),
    "half": torch.tensor([0.333251953125, -65504], dtype=torch.float16),
    "brain": torch.tensor([0.333984375, -(2.0**100)], dtype=torch.bfloat16),
    "int8": torch.tensor([-128, 127], dtype=torch.int8),
    "int32": torch.tensor([-(2**31)], dtype=torch.int32),
    "uint16": torch.tensor([65535], dtype=torch.uint16),
    "bytes": torch.tensor([255], dtype=torch.uint8),
    "mask": torch.tensor([True, False]),
    "none": torch.zeros(0, 2, dtype=torch.int64),
}
save_file(tensors, here / "every-type.safetensors", {"note": "größe"})

idx = b"\0\0\x0b\x03" + np.array(grid.shape, ">u4").tobytes() + grid.astype(">i2").tobytes()
(here / "int16.idx").write_bytes(idx)
(here / "int16.idx.gz").write_bytes(gzip.compress(idx, mtime=0))
