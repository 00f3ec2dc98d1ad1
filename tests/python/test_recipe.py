import re
from pathlib import Path

import pytest
import torch


def test_the_manuals_recipe_converts_a_model_with_tied_weights(tmp_path, monkeypatch):
    safetensors = pytest.importorskip("safetensors.torch")
    monkeypatch.chdir(tmp_path)
    weight = torch.randn(2, 3)
    torch.save({"embedding": weight, "head": weight, "transposed": weight.T}, "model.pt")
    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert torch.equal(safetensors.load_file("model.safetensors")["head"], weight)
