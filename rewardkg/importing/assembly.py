"""What every front end ends with: terms, memory and endings as the data of a spec."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from rewardkg.importing import formulas
from rewardkg.importing.endings import outcome_by_pay, outcome_of
from rewardkg.importing.formulas import Formula, Leaf
from rewardkg.importing.names import Names, Spots
from rewardkg.importing.terms import Reward
from rewardkg.importing.writer import USUAL_GAMMA, SpecWriter, skeleton
from rewardkg.spec.authors import default_author
from rewardkg.spec.entries import Key
from rewardkg.spec.models import RewardSpec
from rewardkg.verdicts.verification import Verification


@dataclass(frozen=True)
class Import:
    spec: RewardSpec
    opaque: Mapping[str, str]  # each term that has no formula, and why
    notes: list[str]
    verification: Verification | None = None  # of a simulator that may be stepped


@dataclass(frozen=True)
class Proposal:
    """One of a task's own measures, as a metric of the objective."""

    formula: Formula
    over: str
    at_most: float | None = None


def assembled(
    name: str,
    gamma: float | None,
    reward: Reward,
    names: Names,
    pinned: Collection[Leaf],
    updates: Mapping[Leaf, Formula],
    endings: Mapping[str, Formula],
    unused: Mapping[str, Formula] | None = None,
    signals: Collection[Leaf] = (),
    metrics: Mapping[str, Proposal] | None = None,
) -> dict[str, Any]:
    """Put the parts of an import together as a spec's data.

    `unused` are variables that nothing reads, and `signals` are declared whether or not anything does.
    """
    terms = {label: term.formula for label, term in reward.terms.items()}
    measured = {f"{name}_metric": one.formula for name, one in (metrics or {}).items()}
    written = SpecWriter(names, pinned).written(terms | measured, updates, endings, unused, signals)
    data = skeleton(name, default_author(), USUAL_GAMMA if gamma is None else gamma) | written.sections
    data["provenance"]["source"] = f"Imported from {name}"
    data["environment"]["endings"] = {
        ending: {"when": when, "outcome": outcome_of(ending) or outcome_by_pay(test, reward)}
        for (ending, when), test in zip(written.endings.items(), endings.values(), strict=True)
    }
    for name, one in (metrics or {}).items():
        keys = {"expr": written.expressions[f"{name}_metric"], "over": one.over, "at_most": one.at_most}
        data["objective"].setdefault("metrics", {})[name] = keys
    data["clip"] = reward.clip
    data["base"] = {
        label: {
            "expr": written.expressions[label],
            "weight": term.weight,
            "after_clip": term.after_clip,
            "description": term.cause and f"Opaque, because {term.cause}.",
        }
        for label, term in reward.terms.items()
    }
    return data


def spots_of(reward: Reward, endings: Mapping[str, Formula], data: dict[str, Any], names: Names) -> dict[Key, Spots]:
    """Where the terms and the endings of an `assembled` spec are computed."""
    spots = {("terms", name): term.spots for name, term in reward.terms.items()}
    for name, test in zip(data["environment"]["endings"], endings.values(), strict=True):
        spots["endings", name] = next(filter(None, map(names.spots.get, formulas.parts([test])[::-1])), ())
    return spots
