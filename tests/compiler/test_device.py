"""The torch back end on a device that has CUDA's rules, with no GPU."""

import os
import subprocess
import sys

import pytest
from support import ROOT

PROGRAM = """
import torch
import rewardkg
from fake_gpu import GPU, WAITS, FakeGpu

for name in ("go1", "legged-gym", "quadruped-curriculum", "navigation"):
    for guard in (False, "zero", True):
        on_cpu, on_gpu = (rewardkg.compile(name, "torch", guard=guard, metrics=True) for _ in range(2))
        declared = on_cpu.spec.environment.signals
        steps = [{key: torch.rand(300, *one.shape) for key, one in declared.items()} for _ in range(4)]
        on_cpu.reset(steps[0])
        with FakeGpu():
            uploaded = [{key: values.to(GPU) for key, values in step.items()} for step in steps]
            on_gpu.reset(uploaded[0])
            for number in (1, 2, 3):
                WAITS.clear()
                theirs, ours = on_cpu.step(steps[number], progress=0.2), on_gpu.step(uploaded[number], progress=0.2)
                on_cpu.reset(steps[number], mask=theirs.terminated)
                on_gpu.reset(uploaded[number], mask=ours.terminated)
                assert ours.total.device == GPU and torch.allclose(ours.total.cpu(), theirs.total, atol=1e-5)
            assert bool(WAITS) == (guard is True), (name, guard, WAITS)
"""


@pytest.mark.slow
def test_a_step_keeps_the_device_and_only_the_guard_waits_for_it():
    settings = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    ran = subprocess.run([sys.executable, "-c", PROGRAM], env=settings, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
