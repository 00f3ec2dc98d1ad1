# python -m tare --capacity 512MiB fragmentation.py
import torch

summaries = []
for _step in range(7):
    # 100 MiB for a moment, and then 52 MiB for good.
    scratch = torch.empty(100, 512, 512, device="cuda")
    del scratch
    summaries.append(torch.empty(52, 512, 512, device="cuda"))
