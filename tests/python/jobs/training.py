"""Steps of a language model of 24 layers under bfloat16 autocast, with AdamW: 4 sequences of 512 tokens."""

import torch
from torch import nn

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, LENGTH = 24, 1024, 16, 4096, 10_000, 512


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
        return self.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def rotate(x):
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.cat([cos * even - sin * odd, sin * even + cos * odd], -1)


def softmax(scores):
    weights = torch.exp(scores - scores.max(-1, keepdim=True).values)
    return weights / weights.sum(-1, keepdim=True)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x):
        q, k, v = (layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value))
        q = rotate(q)
        k = rotate(k)
        positions = torch.arange(LENGTH, device=x.device)
        scores = torch.einsum("bhqd,bhkd->bhqk", q, k) / 8
        scores = torch.where(positions[:, None] >= positions, scores, -torch.inf)
        return self.out(torch.einsum("bhqk,bhkd->bhqd", softmax(scores), v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = Attention()
        self.gate, self.narrow, self.widen = Linear(WIDTH, HIDDEN), Linear(HIDDEN, WIDTH), Linear(WIDTH, HIDDEN)
        self.first_norm, self.second_norm = Norm(), Norm()

    def feed_forward(self, x):
        gate = self.gate(x)
        return self.narrow(gate * gate.sigmoid() * self.widen(x))

    def forward(self, x):
        x = x + self.attention(self.first_norm(x))
        return x + self.feed_forward(self.second_norm(x))


def cross_entropy(logits, targets):
    shifted = logits - logits.max(-1, keepdim=True).values
    return (shifted.exp().sum(-1, keepdim=True).log() - shifted).gather(-1, targets[..., None]).mean()


angles = torch.outer(torch.arange(LENGTH), 1e4 ** -torch.linspace(0, 1, 32))
cos, sin = torch.stack([angles.cos(), angles.sin()]).cuda()
blocks = [Block() for _ in range(LAYERS)]
model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *blocks, Norm(), Linear(WIDTH, VOCABULARY)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
tokens, targets = torch.randint(VOCABULARY, (2, 4, LENGTH), device="cuda")
for _ in range(2):
    with torch.autocast("cuda", torch.bfloat16):
        logits = model(tokens)
        loss = cross_entropy(logits, targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    del logits, loss
print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
