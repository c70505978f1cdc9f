"""Short ways to write a spec in a test."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

import rewardkg

ROOT = Path(__file__).parent.parent
HEADER = """\
rewardkg: 1
name: example
version: 1.0.0
provenance: {author: me}
objective: {description: Something.}
return: {kind: discounted, gamma: 0.99}
"""


BACKENDS = ["numpy", "torch", "numba", "jax"]


def converted(signals, backend, dtype=np.float64):
    """Signals as the back end's own arrays."""
    library = importlib.import_module({"numba": "numpy", "jax": "jax.numpy"}.get(backend, backend))
    return {name: library.asarray(np.array(values, dtype)) for name, values in signals.items()}


def skip_unless(condition, reason):
    """CI sets REWARDKG_TEST_ALL, so that a test which cannot run there fails."""
    if not condition:
        (pytest.fail if os.environ.get("REWARDKG_TEST_ALL") else pytest.skip)(reason)


def spec(term=None, signals=None, *, gamma=0.99, environment=None, endings=None, **keys):
    """`term` is an expression or a term's keys, and becomes the base term `r`."""
    data = {
        "name": "example",
        "version": "1.0.0",
        "environment": {
            "signals": {"x": {}} if signals is None else signals,
            "endings": endings,
            **(environment or {}),
        },
        "provenance": {"author": "me"},
        "objective": {"description": "Something."},
        "return": {"kind": "discounted", "gamma": gamma} if isinstance(gamma, float | int) else {"kind": gamma},
        "base": {"r": term if isinstance(term, dict) else {"expr": term or "x"}},
    }
    return rewardkg.RewardSpec.model_validate(data | keys)


def rules(source):
    return sorted(finding.rule for finding in rewardkg.check(source).findings)


def only_finding(source):
    (finding,) = rewardkg.check(source).findings
    return finding


def underlined(finding):
    return finding.source_line[finding.column - 1 :][: finding.width]


def play(source, start, steps, progress=1.0, **options):
    """The outputs of one episode in one environment. Flags may be among a step's signals."""
    reward = rewardkg.compile(source, **options)
    shapes = {name: signal.shape for name, signal in reward.spec.environment.signals.items()}

    def batch(values):
        return {name: np.full((1, *shapes[name]), value, float) for name, value in values.items() if name in shapes}

    reward.reset(batch(start))
    return [reward.step(batch(step), step.get("terminated"), step.get("truncated"), progress) for step in steps]


def totals(*args, **options):
    return [out.total.item() for out in play(*args, **options)]
