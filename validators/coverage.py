"""How much of a reward the rules could see, and what would let them see more."""

from __future__ import annotations

from rewardkg.common.findings import Coverage, Finding, Place, warning
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.models import sources_of
from rewardkg.spec.origins import is_own_reward
from rewardkg.spec.resolved import ResolvedReward

_OF_ENDINGS = ("dying-pays", "stalling-pays", "pays-on-failure")
_OF_TARGETS = ("opposes-objective", "blind-to-objective", "objective-unpaid", "flat-at-target")
_OF_RANGES = ("dead-term",)
_MOST_ADVICE, _MOST_NAMED = 2, 3


def coverage(prover: Prover) -> tuple[Coverage, list[Finding]]:
    """Call it after the analyses, which say what they lacked."""
    resolved = prover.resolved
    spec, env = resolved.spec, resolved.spec.environment
    read = {payment.name: _signals_read(resolved, payment.path) for payment in resolved.payments}
    opaque = [name for name, signals in read.items() if prover.finite is None and _any_opaque(resolved, signals)]
    skipped, advice = list(prover.skipped), []
    findings = []
    if opaque and len(opaque) == len(read):
        message = f"no term could be checked, since all are opaque: {_listed(opaque)}"
        place = Place(resolved.payments[0].path[:2], on_key=True)
        findings.append(warning("nothing-checked", message, place, "write a formula for at least one term"))
    if opaque:
        advice.append(f"write a formula for {_listed(opaque)}")
    if not env.endings and not is_known_not_to_end(resolved):
        skipped += _OF_ENDINGS
        advice.append("declare how an episode can end, under `endings`, or write `endings: {}` if it cannot")
    if not any(metric.has_target for metric in spec.objective.metrics.values()):
        skipped += _OF_TARGETS
        advice.append("give the objective a metric with a target")
    clear = (signal for name, signals in read.items() if name not in opaque for signal in signals)
    ranges = {name: env.signals[name].range for name in clear if prover.finite is None}
    skipped += _OF_RANGES if ranges and not any(ranges.values()) else ()
    unbounded = [name for name, bounds in ranges.items() if not bounds]
    if unbounded and {*_OF_RANGES, *prover.skipped}.intersection(skipped):
        advice.append(f"give {_listed(unbounded)} a `range`")
    return Coverage(len(read), len(opaque), sorted(set(skipped)), advice[:_MOST_ADVICE]), findings


def _signals_read(resolved: ResolvedReward, path: tuple[str | int, ...]) -> list[str]:
    return [leaf.detail.name for leaf in resolved.inputs([resolved.nodes[path]]) if leaf.detail.kind == "signal"]


def _any_opaque(resolved: ResolvedReward, names: list[str]) -> bool:
    """A reward that is declared to be one number hides nothing."""
    signals = (resolved.spec.environment.signals[name] for name in names)
    return any((one.kind == "reward" or is_own_reward(one.from_)) and len(set(ends(one.range))) > 1 for one in signals)


def is_known_not_to_end(resolved: ResolvedReward) -> bool:
    """An import would have found any ending, and `endings: {}` says that there is none."""
    sources = sources_of(resolved.spec)
    return bool(sources.of_the_import()) or sources.has(("environment", "endings"))


def _listed(names: list[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:_MOST_NAMED])
    return shown + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
