# python -m tare --capacity 3GiB cache.py
import torch

large = torch.empty(20000, 20000, device="cuda")
del large
print("still reserved:", torch.cuda.memory_reserved())

larger = torch.empty(25000, 20000, device="cuda")
print("now reserved:", torch.cuda.memory_reserved())
