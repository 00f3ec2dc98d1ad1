# python -m tare --capacity 160MiB training_step.py
import torch
from torch import nn

model = nn.Sequential()
for _layer in range(8):
    model.append(nn.Linear(512, 512, bias=False))
    model.append(nn.Tanh())
model.cuda()  # 8 MiB
optimizer = torch.optim.Adam(model.parameters())

for _step in range(2):
    loss = model(torch.randn(2048, 512, device="cuda")).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
