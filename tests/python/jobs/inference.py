"""The forward of a language model of 12 layers under bfloat16 autocast, with no graph: 4 sequences of 128 tokens."""

import torch
from torch import nn

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, LENGTH = 12, 768, 12, 3072, 10_000, 128


class Linear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs).normal_(std=0.02))

    def forward(self, x):
        return torch.einsum("bti,oi->bto", x, self.weight)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        size = torch.sqrt(torch.einsum("btd,btd->bt", x, x) / WIDTH + 1e-5)
        return x / size[..., None] * self.gain


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (Linear(WIDTH, WIDTH) for _ in range(4))
        angles = torch.outer(torch.arange(LENGTH), 1e4 ** -torch.linspace(0, 1, 32)).repeat_interleave(2, 1)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def rotate(self, x):
        return x * self.cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * self.sin

    def forward(self, x):
        q, k, v = (layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value))
        q = self.rotate(q)
        k = self.rotate(k)
        scores = torch.einsum("bhqd,bhkd->bhqk", q, k) / 8
        scores = scores.masked_fill(torch.ones(LENGTH, LENGTH, device=x.device).tril() == 0, -torch.inf)
        weights = torch.exp(scores - scores.amax(-1, keepdim=True))
        weights = weights / weights.sum(-1, keepdim=True)
        return self.out(torch.einsum("bhqk,bhkd->bhqd", weights, v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.attention, self.second_norm = Norm(), Attention(), Norm()
        self.gate, self.narrow, self.widen = Linear(WIDTH, HIDDEN), Linear(HIDDEN, WIDTH), Linear(WIDTH, HIDDEN)

    def feed_forward(self, x):
        gate, wide = self.gate(x), self.widen(x)
        return self.narrow(gate * gate.sigmoid() * wide).float()

    def forward(self, x):
        x = x + self.attention(self.first_norm(x))
        return x + self.feed_forward(self.second_norm(x))


blocks = [Block() for _ in range(LAYERS)]
model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *blocks, Norm(), Linear(WIDTH, VOCABULARY)).cuda()
tokens = torch.randint(VOCABULARY, (4, LENGTH), device="cuda")
for _ in range(3):
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
        model(tokens)
print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
