# python -m tare --capacity 184MiB mixed_precision.py
import torch
from torch import nn


def loss_of(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    return model(x).square().mean()


model = nn.Sequential()
for _block in range(4):
    model.extend([nn.LayerNorm(256), nn.Linear(256, 1024)])
    model.extend([nn.GELU(), nn.Linear(1024, 256)])
model.cuda()  # 8 MiB
optimizer = torch.optim.Adam(model.parameters())

for batch in (16, 1024, 4096):
    optimizer.zero_grad()
    loss = loss_of(model, torch.randn(batch, 256, device="cuda"))
    loss.backward()
    optimizer.step()
