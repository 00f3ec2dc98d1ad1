"""Writes gpt2/: a tiny random GPT-2 in half precision and in shards, and the logits that transformers gives for it."""

from pathlib import Path

import numpy as np
import torch
import transformers

folder = Path(__file__).parent / "gpt2"
torch.manual_seed(0)
config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=64, n_head=1, n_layer=1)
model = transformers.GPT2LMHeadModel(config).eval()
with torch.no_grad():
    for parameter in model.parameters():
        parameter.normal_(0, 0.2)
    model.half().save_pretrained(folder, max_shard_size="60KB")
    tokens = torch.arange(64) * 7 % 20
    np.save(folder / "tokens.npy", tokens.int().numpy())
    np.save(folder / "logits.npy", model.float()(tokens[None, :16]).logits[0].numpy())
for unused in folder.glob("*config.json"):
    unused.unlink()
