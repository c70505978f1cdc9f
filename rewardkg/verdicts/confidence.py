"""How far a version can be trusted: a level, and the reasons for it. Return is never one of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rewardkg.common.findings import Finding
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import Resolvable, ResolvedReward, resolve_whole, spec_of
from rewardkg.spec.resolver import PROGRESS
from rewardkg.verdicts.evaluation import beyond_ranges
from rewardkg.verdicts.records import Probe, Run

_ENOUGH_SEEDS = 3
Level = Literal["low", "medium", "high"]


@dataclass(frozen=True)
class Reason:
    """One ground for a level of confidence. `allows` is the highest level that this reason leaves open."""

    factor: str
    allows: Level
    text: str

    @property
    def raises(self) -> bool:
        return self.allows == "high"


@dataclass(frozen=True)
class Confidence:
    level: Level
    reasons: list[Reason]

    def __str__(self) -> str:
        """The level, and the reasons that hold it there."""
        return f"{self.level} ({'; '.join(one.text for one in self.reasons if one.allows == self.level)})"


def confidence(
    reward: Resolvable, findings: Sequence[Finding], runs: Sequence[Run], probes: Sequence[Probe] = ()
) -> Confidence:
    """Work out how far a reward can be relied on.

    `runs` and `probes` are those on this very meaning. The level is that of the weakest reason.
    """
    spec = spec_of(reward)
    reasons = [
        *_definition(spec),
        _mapping(resolve_whole(reward)),
        *_outcomes(runs),
        *_probed(probes),
        *_ambiguity(spec, findings, longest(runs)),
        *_noise(spec),
        *_shift(spec, runs),
    ]
    levels: tuple[Level, ...] = "low", "medium", "high"
    return Confidence(min((reason.allows for reason in reasons), key=levels.index), reasons)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def longest(runs: Sequence[Run]) -> list[Run]:
    """A shorter run may miss only because it was short. One of unknown length gets no such excuse."""
    steps = max((run.steps or 0 for run in runs), default=0)
    return [run for run in runs if run.steps in (steps, None)]


def _definition(spec: RewardSpec) -> Iterator[Reason]:
    factor = "explicit definition"
    if not (targets := [name for name, metric in spec.objective.metrics.items() if metric.has_target]):
        yield Reason(factor, "low", "no metric has a target")
    elif not any(example.expect for example in spec.examples.values()) and not spec.preferences:
        yield Reason(factor, "medium", "no example tests the reward on a known episode")
    else:
        yield Reason(factor, "high", f"there is a target on {_listed(targets)}, and examples test the reward")


def _mapping(resolved: ResolvedReward) -> Reason:
    if scheduled := [payment.name for payment in resolved.payments if PROGRESS in resolved.inputs([payment.paid])]:
        return Reason("stable mapping", "medium", f"a schedule changes {_listed(scheduled)} over training")
    return Reason("stable mapping", "high", "no weight or parameter changes over training")


def _outcomes(runs: Sequence[Run]) -> Iterator[Reason]:
    factor, judged = "validated outcomes", longest(runs)
    if not runs:
        yield Reason(factor, "low", "it has not been trained")
        return
    # Runs of unknown seed count as one seed, since they may well be one policy.
    verdicts = {(run.verdict.word, run.seed) for run in judged}
    settled = {seed for word, seed in verdicts if word != "inconclusive"}
    seeds = Counter(word for word, seed in verdicts if word != "inconclusive" or seed not in settled)
    found = ", ".join(f"{word} on {count} seed{'s' * (count > 1)}" for word, count in sorted(seeds.items()))
    text = found if any(run.steps is None for run in judged) else f"at {judged[0].steps:,} steps, {found}"
    if sum(run.seed is None for run in judged) > 1:
        text += " (runs with no training seed count as one)"
    if seeds["gamed"] or seeds["unsafe"] or not seeds["met"]:
        yield Reason(factor, "low", text)
    elif len(seeds) > 1:
        yield Reason("noisy signal", "medium", f"the seeds disagree: {text}")
    elif seeds["met"] < _ENOUGH_SEEDS:
        yield Reason(factor, "medium", f"{text}, and {_ENOUGH_SEEDS} are needed")
    else:
        yield Reason(factor, "high", text)
    for word in ("gamed", "unsafe"):
        if shorter := [run for run in runs if run.verdict.word == word and run not in judged]:
            yield Reason(factor, "medium", f"the shorter run {shorter[-1].id} was {word}")


def _probed(probes: Sequence[Probe]) -> Iterator[Reason]:
    """One exploit stands, however many other probes missed it."""
    if exploit := exploit_among(probes):
        yield Reason("reward hacking", "low", f"probe {exploit.id} found an exploit")
    elif count := sum(probe.result == "none-found" for probe in probes):
        yield Reason("reward hacking", "high", f"{count} probe{'s' * (count > 1)} found no exploit")


def exploit_among(probes: Sequence[Probe]) -> Probe | None:
    return next((probe for probe in reversed(probes) if probe.result == "exploit"), None)


def why_missed(run: Run, probes: Sequence[Probe]) -> list[str]:
    """Give what the probes say of a missed run.

    `missed` reads as "train longer", which is no help where the reward is at fault.
    """
    if run.verdict.word != "missed" or run.steered or not probes:
        return []
    if exploit := exploit_among(probes):
        return [f"training longer is unlikely to help, since probe {exploit.id} found that {exploit.reason}"]
    return [f"probe {probes[-1].id} foresaw {risk.name}: {risk.message}" for risk in probes[-1].risks]


def _ambiguity(spec: RewardSpec, findings: Sequence[Finding], runs: Sequence[Run]) -> Iterator[Reason]:
    factor = "ambiguous semantics"
    if findings:
        has_error = any(finding.severity == "error" for finding in findings)
        yield Reason(factor, "low" if has_error else "medium", f"the checker finds {_listed(f.rule for f in findings)}")
    if spec.allow:
        yield Reason(factor, "medium", f"the spec silences {_listed(spec.allow)}")
    for remark in next((run.verdict.remarks for run in reversed(runs) if run.verdict.remarks), ()):
        yield Reason(factor, "medium", remark)


def _noise(spec: RewardSpec) -> Iterator[Reason]:
    if noisy := [name for _, name, term in spec.terms() if term.uncertainty and term.uncertainty.std > 0]:
        yield Reason("noisy signal", "medium", f"an uncertainty is declared for {_listed(noisy)}")


def _shift(spec: RewardSpec, runs: Sequence[Run]) -> Iterator[Reason]:
    """By the ranges as they are now, since widening one does not change what a reward means."""
    strayed: list[str] = []
    for run in runs:
        strayed += beyond_ranges(spec, run.extents) if run.extents else run.out_of_range
    if strayed:
        text = f"{_listed(strayed)} left the declared range, on which the checker's proofs rest"
        yield Reason("distribution shift", "medium", text)
