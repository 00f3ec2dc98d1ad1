# python -m tare --capacity 80MiB recurrent.py
import torch
from torch import nn

cell = nn.Linear(64, 64).cuda()

state = torch.zeros(4096, 64, device="cuda")  # 1 MiB
for _step in range(30):
    for _t in range(4):
        mixed = cell(state) + torch.randn_like(state)
        state = torch.tanh(mixed)
    state.mean().backward(retain_graph=True)
