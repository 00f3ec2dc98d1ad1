"""Jobs whose peaks were recorded on real GPUs. docs/python.md names the snapshots that the figures are from."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("job", "real_peak"), [("attention", 3_249_144_832), ("inference", 815_783_936), ("training", 12_434_494_464)]
)
def test_the_peak_is_within_a_hundredth_of_a_real_gpus(run_script, job, real_peak):
    run = run_script((Path(__file__).parent / "jobs" / f"{job}.py").read_text(), "--capacity", "24GiB", "--dry")
    assert run.returncode == 0, run.stderr
    assert int(run.stdout.split()[0]) == pytest.approx(real_peak, rel=0.01)
