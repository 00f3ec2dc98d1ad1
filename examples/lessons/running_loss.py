# python -m tare --capacity 128MiB running_loss.py
import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 1))
model.cuda()

total = torch.zeros((), device="cuda")
for step in range(40):
    training = step < 10
    batch = torch.randn(4096, 64, device="cuda")
    loss = model(batch).square().mean()
    if training:
        loss.backward()
    total += loss
