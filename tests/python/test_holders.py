"""Explanations name the variable, the line, the bytes and the cure."""

import gc
import re
import sys
import weakref

import pytest
import torch
from torch import nn

import tare

MIB = 1 << 20


def matrix(**options):
    """1 MiB."""
    return torch.ones(512, 512, device="cuda", **options)


def line_above(distance=1):
    return f"test_holders.py:{sys._getframe(1).f_lineno - distance}"


def top_holder():
    explanation = tare.explain()
    assert sum(holder.bytes for holder in explanation.holders) == explanation.allocated
    assert not re.search("tare::|grad_fn", str(explanation))
    return explanation.holders[0]


def failure_of(job):
    with pytest.raises(torch.OutOfMemoryError) as caught:
        job()
    assert "tare::" not in str(caught.value) and "CUDA out of memory." in str(caught.value)
    return str(caught.value)


def test_a_holder_has_its_attribute_its_line_and_the_bytes_that_dropping_it_frees(gpu):
    class Trainer:
        def __init__(self):
            self.history = {"loss": [], "epoch": 0}

    trainer = Trainer()
    weight = matrix(requires_grad=True)
    for _ in range(5):
        trainer.history["loss"].append(weight.tanh().sum().cpu())
    line = line_above()
    holder = top_holder()
    assert (holder.variable, holder.line, holder.bytes, holder.count) == ('`trainer.history["loss"]`', line, 5 * MIB, 5)
    assert "torch.no_grad()" in holder.fix
    trainer.history["loss"].clear()
    assert torch.cuda.memory_allocated() == MIB


def test_a_healthy_training_step_has_no_fix(gpu):
    model = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    watch = tare.LeakWatch()
    for rows in (3, 9, 20, 40, 512, 7, 100):
        optimizer.zero_grad()
        loss = model(matrix()[:rows]).sum()
        assert "fix:" not in str(tare.explain())
        loss.backward()
        optimizer.step()
        assert watch.step() is None
    assert {"`model`", "`optimizer`", "`loss`"} <= {holder.variable for holder in tare.explain().holders}


def test_what_only_a_cycle_keeps_is_found_and_not_collected():
    class Fold:
        def __init__(self):
            self.model = nn.Linear(2048, 2048).cuda()
            self.on_epoch = lambda: self.model

    def cross_validate():
        for _ in range(10):
            Fold()

    gc.collect()
    gc.disable()
    try:
        with tare.simulate("100MiB"):
            message = failure_of(cross_validate)
            assert re.search(r"most likely a leak.*gc\.collect\(\)", message) and "through Fold" in message
            assert torch.cuda.memory_allocated() > 64 * MIB
            gc.collect()
            assert torch.cuda.memory_allocated() == 0
    finally:
        gc.enable()


def test_hooks_and_a_functions_ctx_are_followed(gpu):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.factors = {"all": matrix()}
            return x.sum()

    def capture(tensor):
        return lambda gradient: gradient * tensor.sum()

    leaf = torch.ones(1, device="cuda", requires_grad=True)
    result = Scale.apply(leaf)
    assert (top_holder().variable, top_holder().bytes) == ("`result`", MIB + 512)
    result = leaf * 2
    result.register_hook(capture(matrix()))
    assert (top_holder().variable, top_holder().bytes) == ("`result`", MIB + 512)
    result = leaf.expand(512, 512).clone()
    result[:256].tanh_()
    result[256:].mul_(matrix()[:256])
    assert (top_holder().variable, top_holder().bytes) == ("`result`", 2 * MIB)


def test_a_list_in_a_forward_hook_and_a_kept_exception_are_named(gpu):
    def attach(model):
        outputs = []
        model.register_forward_hook(lambda *call: outputs.append(call[2].detach()))
        return model

    model = attach(nn.Tanh())
    for _ in range(3):
        model(matrix())
    assert top_holder().variable.startswith("`model._forward_hooks") and top_holder().bytes == 3 * MIB
    del model

    def fail():
        batch = matrix()  # noqa: F841
        raise ValueError

    try:
        fail()
    except ValueError:
        assert (
            top_holder().variable == "`batch`"
            and "fail(), whose frame is kept by the exception" in top_holder().summary
        )
    assert torch.cuda.memory_allocated() == 0


def test_looking_keeps_nothing_alive(gpu):
    tensor = matrix(requires_grad=True).exp()
    watched = weakref.ref(tensor)
    explanation = tare.explain()
    del tensor
    assert watched() is None and torch.cuda.memory_allocated() == 0 and explanation.allocated == 2 * MIB


def test_a_script_can_go_on_with_a_smaller_batch(gpu):
    tare.simulate("100MiB")
    model = nn.Sequential(*[nn.Sequential(nn.Linear(512, 512), nn.Tanh()) for _ in range(4)]).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)  # noqa: F841
    messages = []
    for rows in (16384, 8192, 2048):
        try:
            model(torch.ones(rows, 512, device="cuda")).sum().backward()
        except torch.OutOfMemoryError as error:
            messages.append(str(error))
    assert len(messages) == 2
    assert all("smaller batch" in message and "fix:" not in message for message in messages)


def test_the_watch_reports_a_leak_once(gpu, capsys):
    weight = matrix(requires_grad=True)
    total = 0
    watch = tare.LeakWatch()
    leaks = []
    for _ in range(8):
        total = total + weight.tanh().sum()
        leaks += filter(None, [watch.step()])
    assert [(leak.holder.variable, leak.bytes_per_step) for leak in leaks] == [("`total`", MIB)]
    assert "`total`" in capsys.readouterr().err


def test_explain_works_on_a_real_runs_cpu_tensors():
    gc.collect()
    weight = torch.ones(1024, 1024, requires_grad=True)
    losses = [weight.tanh().sum() for _ in range(5)]
    holder = top_holder()
    assert (holder.variable, holder.bytes) == ("`losses`", len(losses) * (4 * MIB + 4))
    assert "torch.no_grad()" in holder.fix
    with pytest.raises(RuntimeError, match="simulate"):
        tare.LeakWatch()
