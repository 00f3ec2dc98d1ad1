# python -m tare --capacity 64MiB scope.py
import torch


def image() -> torch.Tensor:
    return torch.ones(1, 16, 256, 256, device="cuda")  # 4 MiB


def doubled() -> torch.Tensor:
    local = image()
    return local * 2


doubled()
out = (doubled() + 1) * 3 - 2

weight = torch.ones(16, 16, 1, 1, device="cuda")
for _layer in range(8):
    out = torch.conv2d(out, weight)

row = out.view(-1)
del out

images = [image(), image(), image()]
images[0].cpu()
