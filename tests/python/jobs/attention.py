"""One forward and backward of attention that is written out by hand: 8 sequences of 4096 positions, 16 wide."""

import torch


def softmax(scores):
    largest = scores.max(-1, keepdim=True).values
    weights = torch.exp(scores - largest)
    return weights / weights.sum(-1, keepdim=True)


def attention(query, key, value):
    scores = torch.einsum("bqd,bkd->bqk", query, key) / query.shape[-1] ** 0.5
    return torch.einsum("bqk,bkd->bqd", softmax(scores), value)


query, key, value = (torch.randn(8, 4096, 16, device="cuda", requires_grad=True) for _ in range(3))
result = attention(query, key, value)
result.sum().backward()
print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
