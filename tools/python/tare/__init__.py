"""Runs PyTorch on a simulated GPU, and says who holds its memory."""

import torch

try:
    from ._engine import Explanation, Holder, Leak
    from .api import LeakWatch, explain, mark_step, simulate
    from .simulation import Simulation
except (AttributeError, RuntimeError) as error:
    raise ImportError(f"tare does not work with PyTorch {torch.__version__}; install 2.10 to 2.16 ({error})") from None

__all__ = ["Explanation", "Holder", "Leak", "LeakWatch", "Simulation", "explain", "mark_step", "simulate"]
