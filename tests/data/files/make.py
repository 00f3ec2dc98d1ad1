"""Writes the samples in this folder with NumPy, PyTorch and safetensors. The tests need only the files."""

import gzip
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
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

# Three rings, in which no straight line tells the classes apart.
rng = np.random.default_rng(0)
rows = ["id,x,ring,y"]
for i in range(150):
    radius, angle = 1 + 2 * (i % 3) + rng.normal(0, 0.1), rng.uniform(0, 2 * np.pi)
    rows.append(f"{i},{radius * np.cos(angle):.3f},{['inner', 'middle', 'outer'][i % 3]},{radius * np.sin(angle):.3f}")
(here / "rings.csv").write_text("\n".join(rows) + "\n")

picture = Image.fromarray((np.arange(5 * 4 * 3).reshape(5, 4, 3) * 4).astype(np.uint8))
picture.save(here / "ramp.png")
picture.save(here / "ramp.bmp")
picture.save(here / "ramp.jpg", quality=100, subsampling=0, progressive=True)

# What PyTorch's layers give: NAME.state.KEY, NAME.in.N, NAME.out.N, and NAME.grad.KEY of the outputs' summed squares.
torch.manual_seed(0)
answers = {}


def answer(name, layer, shapes, call):
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.uniform_(-0.5, 0.5)
    inputs = [torch.randn(shape) for shape in shapes]
    outputs = call(layer, *inputs)
    if list(layer.parameters()):
        sum(y.square().sum() for y in outputs).backward()
    for kind, named in [
        ("state", layer.state_dict().items()),
        ("in", enumerate(inputs)),
        ("out", enumerate(outputs)),
        ("grad", ((key, parameter.grad) for key, parameter in layer.named_parameters())),
    ]:
        answers.update({f"{name}.{kind}.{key}": tensor.detach().contiguous() for key, tensor in named})


def lstm(layer, x, *state):
    y, (h, c) = layer(x, state or None)
    return y, h, c


def attend_masked(layer, q, k, mask):
    return layer(q, k, k, key_padding_mask=torch.tensor([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]]) > 0, attn_mask=mask > 1)


def attend_causal(layer, x):
    return layer(x, x, x, need_weights=False, attn_mask=torch.ones(5, 5).triu(1) > 0)[:1]


def plain(layer, x):
    return (layer(x),)


nn = torch.nn
deep = {"num_layers": 2, "batch_first": True, "bidirectional": True}
answer("lstm", nn.LSTM(3, 2, **deep), [(2, 5, 3), (4, 2, 2), (4, 2, 2)], lstm)
answer("lstm_single", nn.LSTM(3, 2, bias=False), [(4, 3)], lstm)
answer("gru", nn.GRU(3, 2, 2), [(5, 2, 3), (2, 2, 2)], lambda layer, x, h: layer(x, h))
answer("attention", nn.MultiheadAttention(6, 2), [(3, 2, 6), (5, 2, 6), (4, 3, 5)], attend_masked)
answer("attention_causal", nn.MultiheadAttention(6, 3, batch_first=True), [(2, 5, 6)], attend_causal)
others = nn.Sequential(
    nn.ConvTranspose2d(2, 4, 3, stride=2, output_padding=1),
    nn.GroupNorm(2, 4),
    nn.ReflectionPad2d(1),
    nn.Upsample(scale_factor=1.3, mode="bilinear"),
    nn.ZeroPad2d((1, 0, -2, 0)),
    nn.Flatten(2),
    nn.Upsample(size=9),
    nn.Conv1d(4, 2, 3, stride=2, padding=1),
)
answer("others", others, [(2, 2, 3, 2)], plain)
answer("cell", nn.LSTMCell(3, 2), [(4, 3), (4, 2), (4, 2)], lambda layer, x, h, c: layer(x, (h, c)))
answer("encoder", nn.TransformerEncoderLayer(6, 2, 5, 0), [(4, 2, 6)], plain)
answer(
    "encoder_norm_first",
    nn.TransformerEncoderLayer(6, 3, 5, 0, "gelu", batch_first=True, norm_first=True, bias=False),
    [(2, 4, 6), (4, 4)],
    lambda layer, x, mask: (layer(x, mask),),
)
rarer = nn.Sequential(nn.Conv1d(2, 3, 4, padding="same"), nn.ELU(0.5), nn.MaxPool1d(2), nn.Softplus(2), nn.RMSNorm(4))
answer("rarer", rarer, [(2, 2, 8)], plain)
save_file(answers, here / "layers.safetensors")

# The learning rate and three weights at each of 100 steps, by each optimizer and schedule.
optim, schedules = torch.optim, torch.optim.lr_scheduler
runs = {}


def run(name, make_optimizer, make_schedule=lambda optimizer: schedules.StepLR(optimizer, 30, 0.5)):
    weights = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64, requires_grad=True)
    optimizer = make_optimizer([weights])
    schedule = make_schedule(optimizer)
    rows = []
    for step in range(100):
        rate = optimizer.param_groups[0]["lr"]
        optimizer.zero_grad()
        (weights - math.sin(step)).square().sum().backward()
        optimizer.step()
        metric = [math.cos(step / 9)] if isinstance(schedule, schedules.ReduceLROnPlateau) else []
        schedule.step(*metric)
        rows.append([rate, *weights.tolist()])
    runs[name] = torch.tensor(rows, dtype=torch.float64)


def sgd(weights):
    return optim.SGD(weights, 0.1, momentum=0.5)


run("rmsprop", optim.RMSprop)
run("rmsprop_centered", lambda weights: optim.RMSprop(weights, 0.02, 0.9, 1e-3, 0.1, momentum=0.5, centered=True))
run("adagrad", optim.Adagrad)
run("adagrad_decaying", lambda weights: optim.Adagrad(weights, 0.5, 0.1, 0.2, initial_accumulator_value=3))
run("lambda", sgd, lambda optimizer: schedules.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4)))
run("linear", sgd, lambda optimizer: schedules.LinearLR(optimizer, 0.2, 0.9, 60))
run("exponential", sgd, lambda optimizer: schedules.ExponentialLR(optimizer, 0.97))
run("milestones", sgd, lambda optimizer: schedules.MultiStepLR(optimizer, [0, 70, 20, 70], 0.5))
run("one_cycle", optim.Adam, lambda optimizer: schedules.OneCycleLR(optimizer, 0.1, 100))
run("one_cycle_linear", sgd, lambda optimizer: schedules.OneCycleLR(optimizer, 0.1, 100, anneal_strategy="linear"))
run("plateau", sgd, lambda optimizer: schedules.ReduceLROnPlateau(optimizer, "min", 0.5, 4, cooldown=3, min_lr=1e-3))
run("plateau_max", sgd, lambda optimizer: schedules.ReduceLROnPlateau(optimizer, "max", 0.5, 9, 0.1, "abs"))
save_file(runs, here / "runs.safetensors")
