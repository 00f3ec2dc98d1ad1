# python -m tare --capacity 256MiB views.py
import torch

rows = []
for _step in range(10):
    result = torch.rand(2048, 2048, device="cuda")
    rows.append(result[0])
    del result
