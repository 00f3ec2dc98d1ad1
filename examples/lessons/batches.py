# python -m tare --capacity 128MiB batches.py
import torch
from torch import nn

model = nn.Linear(4096, 10).cuda()

for _step in range(6):
    batch = torch.rand(2048, 4096, device="cuda")  # 32 MiB
    output = model(batch)
    del batch
