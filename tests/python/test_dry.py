import pytest
import torch
from torch import nn

import tare


def figures_of_training():
    model = nn.Sequential(
        nn.Embedding(1000, 256), nn.TransformerEncoderLayer(256, 4, 512, batch_first=True), nn.Linear(256, 1000)
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        tokens = torch.randint(1000, (4, 128)).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
    return torch.cuda.max_memory_allocated(), torch.cuda.memory_allocated(), torch.cuda.memory_reserved()


def test_a_dry_run_has_the_figures_of_a_real_one():
    with tare.simulate("1GiB"):
        real = figures_of_training()
    with tare.simulate("1GiB", dry=True):
        assert figures_of_training() == real


def test_tensors_may_be_far_larger_than_the_computer(dry_gpu):
    x = torch.randn(8 << 30, device="cuda")
    assert (x * 2).shape == x.shape
    assert torch.cuda.max_memory_allocated() == 64 << 30


def test_small_values_are_real_and_the_lack_of_others_is_told(dry_gpu, capsys):
    assert torch.arange(5, device="cuda").sum().item() == 10
    assert capsys.readouterr().err == ""
    large = torch.ones(1 << 20, device="cuda")
    assert large.sum().item() == 0
    assert "test_dry.py" in capsys.readouterr().err
    with pytest.raises(RuntimeError, match=r"test_dry.py:\d+ needs real values"):
        large[large > 0]


def test_printing_distributions_and_known_masks_need_no_values(dry_gpu):
    logits = torch.ones(1 << 20, device="cuda")[:4] * 2
    assert "cuda:0" in f"{logits}" + repr(logits.sum())
    assert torch.distributions.Categorical(logits=logits).sample().is_cuda
    assert torch.distributions.Beta(logits, logits).sample().is_cuda
    assert logits[torch.arange(4, device="cuda") > 0].shape == (3,)
