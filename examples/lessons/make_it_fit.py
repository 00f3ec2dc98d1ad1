# python -m tare --capacity 96MiB make_it_fit.py
import torch
from torch import nn


def loss_of(output: torch.Tensor) -> torch.Tensor:
    return output.square().mean()


model = nn.Sequential()
for _layer in range(32):
    model.append(nn.Sequential(nn.Linear(128, 128), nn.Tanh()))
model.cuda()  # 2 MiB
batch = torch.randn(8192, 128, device="cuda")  # 4 MiB

loss_of(model(batch)).backward()
