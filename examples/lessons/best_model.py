# python -m tare --capacity 144MiB best_model.py
import copy

import torch
from torch import nn


def train(
    model: nn.Module, optimizer: torch.optim.Optimizer
) -> nn.Module:
    for epoch in range(3):
        optimizer.zero_grad()
        model(torch.randn(8, 2048, device="cuda")).mean().backward()
        optimizer.step()
        if epoch == 1:  # It scored best.
            best = copy.deepcopy(model)
    return best


model = nn.Linear(2048, 2048, bias=False).cuda()  # 16 MiB
optimizer = torch.optim.Adam(model.parameters())
best = train(model, optimizer)
model = best

with torch.no_grad():
    test_set = torch.randn(4096, 2048, device="cuda")  # 32 MiB
    scores = model(test_set)
