# python -m tare --capacity 128MiB cycles.py
import torch
from torch import nn


def train_step(model: nn.Module) -> None:
    batch = torch.randn(4096, 16, device="cuda")
    hidden = model(batch)  # 8 MiB
    hidden.register_hook(lambda grad: grad / hidden.abs().max())
    hidden.mean().backward()


model = nn.Linear(16, 512).cuda()
for _step in range(20):
    train_step(model)
