"""What `compare` prints."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import typer

from rewardkg.cli.common import print_table
from rewardkg.cli.diagnostics import printable
from rewardkg.cli.training_output import print_confidence

if TYPE_CHECKING:
    from rewardkg.verdicts.confidence import Confidence
    from rewardkg.verdicts.records import Comparison


def print_comparison(comparison: Comparison, confidences: Mapping[str, Confidence]) -> None:
    from rewardkg.verdicts.comparison import CVAR_SHARE, outcome

    for name in comparison.standings[0].metrics:
        rows = (
            (
                one.label,
                f"{one.metrics[name].mean:.4g}",
                one.metrics[name].interval,
                f"{one.cvar[name]:.4g}" if name in one.cvar else "",
                ", ".join(f"{run.trained.metrics[name].mean:.4g}" for run in one.runs),
                ", ".join(f"{n} {word}" for word, n in Counter(run.verdict.word for run in one.runs).most_common()),
            )
            for one in comparison.standings
        )
        print_table((name, "mean", "95% interval", f"CVaR {CVAR_SHARE:.0%}", "by seed", "verdicts"), rows)
        typer.echo()
    for contest in comparison.contests:
        typer.secho(printable(f"{outcome(contest)}."), bold=contest.is_clear or None)
    for note in comparison.notes:
        typer.echo(f"note: {printable(note)}")
    typer.echo()
    for one in comparison.standings:
        print_confidence(confidences[one.label], f"Confidence in {one.label}")


def as_json(comparison_id: str, comparison: Comparison, confidences: Mapping[str, Confidence]) -> dict[str, Any]:
    designs = [
        {
            "design": one.label,
            "metrics": {
                name: dataclasses.asdict(estimate) | {"cvar": one.cvar.get(name)}
                for name, estimate in one.metrics.items()
            },
            "runs": [
                {
                    "run": run.id,
                    "seed": run.seed,
                    "trainer": run.trainer,
                    "verdict": run.verdict.word,
                    "metrics": {name: run.trained.metrics[name].mean for name in one.metrics},
                }
                for run in one.runs
            ],
            "confidence": dataclasses.asdict(confidences[one.label]),
        }
        for one in comparison.standings
    ]
    return {
        "comparison": comparison_id,
        "steps": comparison.steps,
        "designs": designs,
        "pairs": list(map(dataclasses.asdict, comparison.contests)),
        "preferences": [{"better": better, "worse": worse} for better, worse in comparison.preferences],
        "notes": comparison.notes,
    }
