"""A benchmark fails on a regression, and not on a target that it has always missed."""

import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("label", "value", "code", "words"),
    [
        ("a new figure", 1.9, 0, "met"),
        ("a new figure", 2.1, 1, "REGRESSED, by 0.1"),
        ("a new figure", float("nan"), 1, "REGRESSED"),
        ("40 terms / importing pydantic", 2.9, 0, "missed, as before, by 0.9"),
        ("40 terms / importing pydantic", 3.5, 1, "REGRESSED, by 1.5"),
    ],
)
def test_only_a_regression_fails(capsys, label, value, code, words):
    targets = runpy.run_path(str(ROOT / "benchmarks/targets.py"))
    targets["figure"](label, value, at_most=2)
    with pytest.raises(SystemExit) as exit:
        targets["finish"]()
    assert exit.value.code == code and words in capsys.readouterr().out
