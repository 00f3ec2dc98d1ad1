# python -m tare --capacity 644MiB inference.py
import torch
from torch import nn

model = nn.Sequential(
    nn.Conv2d(3, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 32, 1),
    nn.ReLU(),
    nn.Conv2d(32, 1, 1),
)
model.cuda().eval()

results = []
for _image in range(40):
    output = model(torch.rand(1, 3, 300, 300).cuda())
    results.append(output.cpu())
    del output
    torch.cuda.empty_cache()
