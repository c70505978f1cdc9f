"""A verdict on a run, from the objective's metrics and the constraints. A high return never earns a good one.

Every verdict is reached here. `met` and safe need every target and every constraint measured, on all the data given,
over the task's whole length: that is, no gap.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping

from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.dependence import names_written
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.models import Metric, RewardSpec
from rewardkg.spec.resolved import Resolvable, ResolvedReward, resolve_whole
from rewardkg.verdicts.causes import Curve, causes_of_a_miss, still_improving
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.hacking import RISEN, gaps_to, hack_in, is_maximised
from rewardkg.verdicts.ranking import targets
from rewardkg.verdicts.shares import episodes_to_show, is_yes_or_no
from rewardkg.verdicts.training_records import Steered, VerdictWord

_BASELINES = {"idle": "doing nothing", "random": "acting at random"}


@dataclasses.dataclass(frozen=True)
class Verdict:
    word: VerdictWord
    reason: str
    exploited: tuple[str, str] | None = None  # the role and name of the term that paid for the wrong behaviour
    remarks: tuple[str, ...] = ()  # what the baselines, and the metrics' definitions, show of the reward itself
    has_gaps: bool = dataclasses.field(default=False, compare=False)  # its record then makes no claim


def judge(
    reward: Resolvable,
    trained: Evaluation,
    untrained: Mapping[str, Evaluation],
    curve: Curve = (),
    steered: Steered | None = None,
) -> Verdict:
    """Give a policy's verdict. `curve` is of the policy's training, where that was watched."""
    resolved = resolve_whole(reward)
    trained = _without_potentials(resolved, trained)
    untrained = {name: _without_potentials(resolved, baseline) for name, baseline in untrained.items()}
    was_moved = steered is not None and len(steered.path) > 1
    verdict = _verdict(
        resolved, trained, untrained, curve, steered if was_moved or (steered and steered.obstacles) else None
    )
    remarks = [*_remarks(resolved, trained, untrained), *_shared_definitions(resolved)]
    return dataclasses.replace(verdict, remarks=tuple(sorted(remarks)), has_gaps=bool(trained.gaps))


def _without_potentials(resolved: ResolvedReward, found: Evaluation) -> Evaluation:
    """A potential cannot be exploited, though its plain sum can be large. The interval keeps its width."""
    potentials = [payment.name for payment in resolved.payments if payment.is_potential]
    shift, paid = sum(found.terms[name].mean for name in potentials), found.paid
    return dataclasses.replace(
        found,
        paid=Estimate(paid.mean - shift, paid.low - shift, paid.high - shift, paid.samples),
        terms=found.terms | dict.fromkeys(potentials, Estimate(0.0, 0.0, 0.0, paid.samples)),
    )


def _verdict(
    resolved: ResolvedReward,
    trained: Evaluation,
    untrained: Mapping[str, Evaluation],
    curve: Curve,
    steered: Steered | None,
) -> Verdict:
    spec, found = resolved.spec, trained.metrics
    if broken := [name for name, steps in trained.violations.items() if steps.mean > 0]:
        return Verdict("unsafe", f"the constraint `{broken[0]}` was violated")
    if not targets(spec):
        return Verdict("unmeasured", "no metric has a target")
    missed = _missed(spec, trained)
    if gaps := [gap.reason for gap in trained.gaps if gap.voids_a_miss or not missed]:
        return Verdict("inconclusive", gaps[0])
    if not missed:
        if unsure := _not_met(spec, trained):
            return Verdict("inconclusive", _why_unsure(resolved, trained, unsure[0]))
        for name, metric in targets(spec).items():
            if max(gaps_to(metric, found[name])) > 0:
                return Verdict("met", f"every metric is on target, and `{name}` in all {found[name].samples} episodes")
        return Verdict("met", "every metric is on target, with its whole interval")
    if steered:  # it was paid by other weights, so what these would pay it shows nothing
        why = steered.obstacles or filter(None, [still_improving(resolved, missed[0], curve)])
        return Verdict("missed", "; ".join([f"`{missed[0]}` is short of its target", *why]))
    if untrained and (hack := hack_in(resolved, trained, untrained, missed)):
        return Verdict("gamed", hack.evidence, ("base" if hack.term in spec.base else "shaping", hack.term))
    causes = causes_of_a_miss(resolved, missed[0], trained, untrained, curve)
    if not untrained:
        causes.append("only a baseline could show if it was gamed")
    return Verdict("missed", "; ".join([f"`{missed[0]}` is short of its target", *causes]))


def _why_unsure(resolved: ResolvedReward, trained: Evaluation, name: str) -> str:
    metric, found = resolved.spec.objective.metrics[name], trained.metrics[name]
    if not math.isfinite(found.low):
        return f"`{name}` is not a finite number in some episode"
    reason = f"the interval of `{name}` straddles its target"
    straddled = [limit for limit in ends((metric.at_least, metric.at_most)) if found.low < limit < found.high]
    if (
        straddled
        and found.mean not in straddled
        and is_yes_or_no(resolved, name, trained.by_episode.get(name, [math.nan]))
    ):
        needed = max(episodes_to_show(found.mean, limit) for limit in straddled)
        reason += f"; at this rate of {found.mean:.0%}, it takes {needed:,} episodes to tell"
    return reason


def _remarks(resolved: ResolvedReward, trained: Evaluation, untrained: Mapping[str, Evaluation]) -> Iterator[str]:
    spec = resolved.spec
    for name, baseline in untrained.items() if targets(spec) else ():
        how, paid = _BASELINES.get(name, f"the baseline `{name}`"), baseline.paid.mean
        if not _not_met(spec, baseline):
            yield f"{how} also meets every target, so meeting them shows little"
        elif _missed(spec, baseline) and is_maximised(Prover(resolved), baseline, untrained):
            yield f"{how} misses the objective, yet earns {paid:.4g}, about the most that this reward can give"
        elif _missed(spec, baseline) and _does_as_well(baseline, trained):
            yield f"{how} misses the objective, yet earns {paid:.4g} to the policy's {trained.paid.mean:.4g}"


def _shared_definitions(resolved: ResolvedReward) -> Iterator[str]:
    """A mistake in a define or an ending that both read would be paid and measured alike."""
    spec = resolved.spec
    paid = {name for one in resolved.payments if not one.is_off for name in names_written(resolved, one.path)}
    for metric in targets(spec):
        measured = names_written(resolved, ("objective", "metrics", metric, "expr"))
        if shared := sorted(measured & paid & {*spec.define, *spec.environment.endings}):
            yield f"`{metric}` is no independent measure, since it reads `{shared[0]}` as the reward does"


def _missed(spec: RewardSpec, found: Evaluation) -> list[str]:
    """The metrics whose whole interval is off target."""
    limits = {name: ends((metric.at_least, metric.at_most)) for name, metric in targets(spec).items()}
    return [name for name, (lo, hi) in limits.items() if found.metrics[name].high < lo or found.metrics[name].low > hi]


def _not_met(spec: RewardSpec, found: Evaluation) -> list[str]:
    return [name for name, metric in targets(spec).items() if not _is_met(metric, found.metrics[name])]


def _is_met(metric: Metric, found: Estimate) -> bool:
    """No interval of a share can lie on "always" or "never", so those targets are met if every episode meets them."""
    is_always = metric.at_least == found.mean == found.high == 1
    is_never = metric.at_most == found.mean == found.low == 0
    return is_always or is_never or max(gaps_to(metric, found)) == 0


def _does_as_well(one: Evaluation, other: Evaluation) -> bool:
    """By the return too: a long episode can collect more than a quick success, and yet be worth less."""
    pairs = (one.paid, other.paid), (one.returns["total"], other.returns["total"])
    return all(ours.mean + RISEN * abs(ours.mean) >= theirs.mean for ours, theirs in pairs)
