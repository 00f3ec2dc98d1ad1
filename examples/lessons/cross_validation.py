# python -m tare --capacity 208MiB cross_validation.py
import torch
from torch import nn


def make_model() -> nn.Module:
    layers = nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 1024)
    return nn.Sequential(*layers).cuda()  # 16 MiB


losses = []
for _fold in range(5):
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters())
    x = torch.randn(256, 1024, device="cuda")
    loss = (model(x) - x).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss)
