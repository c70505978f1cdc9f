"""Why a policy may have missed its objective, from its episodes and from the curve of its training."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from rewardkg.semantics.bonuses import bonuses_for
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.hacking import gap_to

Curve = Sequence[Mapping[str, float]]
_IMPROVING = 0.1  # of the gap that was left, over the last third of training
_COLLAPSED = 0.5  # of the actions' first spread
_OUTWEIGHS = 1.5
_FLAT = 0.01  # of the most that a term can pay


def causes_of_a_miss(
    resolved: ResolvedReward, metric: str, trained: Evaluation, untrained: Mapping[str, Evaluation], curve: Curve
) -> list[str]:
    """A policy that is still improving needs no other excuse."""
    if improving := still_improving(resolved, metric, curve):
        return [improving]
    prover = Prover(resolved)
    highest = {one.name: prover.highest(one.paid) for one in resolved.payments if not one.is_potential}
    bonuses = bonuses_for(prover, metric)
    causes = [*_heavy_penalty(highest, bonuses, trained, untrained), *_idle_terms(highest, bonuses, trained, untrained)]
    spreads = [row["actions/spread"] for row in curve if "actions/spread" in row]
    if spreads and spreads[-1] < _COLLAPSED * spreads[0]:
        causes.append(
            f"exploration is gone, with the actions' spread down from {spreads[0]:.2g} to {spreads[-1]:.2g}, so a new "
            "run will do more than a longer one"
        )
    return causes


def still_improving(resolved: ResolvedReward, name: str, curve: Curve) -> str | None:
    points = [(row["steps"], row[key]) for row in curve if (key := f"episode/metrics/{name}") in row]
    if len(points) < 3:
        return None
    end = points[-1][0]
    earlier = [value for steps, value in points[:-1] if steps <= 2 / 3 * end] or [points[0][1]]
    some = max(len(points) // 10, 1)
    before, now = statistics.mean(earlier[-some:]), statistics.mean(value for _, value in points[-some:])
    metric = resolved.spec.objective.metrics[name]
    if gap_to(metric, now) >= (1 - _IMPROVING) * gap_to(metric, before):
        return None
    return f"it was still improving, from {before:.3g} to {now:.3g} in the last part of training, so train longer"


def _rates(found: Evaluation) -> dict[str, float]:
    return {name: paid.mean / found.steps.mean for name, paid in found.terms.items()}


def _heavy_penalty(
    highest: Mapping[str, float], bonuses: Mapping[str, float], trained: Evaluation, untrained: Mapping[str, Evaluation]
) -> Iterator[str]:
    """A learner starts by acting at random, so what that is charged is what it learns from first."""
    who, charged = ("random actions", untrained["random"]) if "random" in untrained else ("the policy", trained)
    rates, own = _rates(charged), _rates(trained)
    penalties = [name for name in highest if highest[name] <= 0 and name not in bonuses]
    if not penalties or len(highest) < 2 or not math.isfinite(charged.paid.mean):
        return
    worst = min(penalties, key=lambda name: rates[name])
    task = 0.0
    for name in highest.keys() - {worst}:
        most = highest[name] / (charged.steps.mean if name in bonuses else 1)
        task += max(abs(own[name]), abs(rates[name]), most if math.isfinite(most) else 0)
    has_retreated = charged is trained or own[worst] > rates[worst] / 2 or trained.steps.mean < charged.steps.mean / 2
    if -rates[worst] > _OUTWEIGHS * task and has_retreated:
        yield (
            f"the penalty `{worst}` outweighs the task: it costs {who} {-rates[worst]:.3g} a step, against "
            f"{task:.3g} from all other terms, so lower it"
        )


def _idle_terms(
    highest: Mapping[str, float], bonuses: Mapping[str, float], trained: Evaluation, untrained: Mapping[str, Evaluation]
) -> Iterator[str]:
    everyone = [trained, *untrained.values()]
    for name, most in highest.items():
        if most <= 0 or not math.isfinite(trained.terms[name].mean):
            continue
        if not any(one.shares.get(name, 1) for one in everyone):
            yield f"`{name}` never fired, so it taught nothing; pay for the steps that lead to it"
        elif (
            name not in bonuses
            and math.isfinite(most)
            and all(0 <= _rates(one)[name] < _FLAT * most for one in everyone)
        ):
            yield (
                f"`{name}` is flat where the policy lives, paying {_rates(trained)[name]:.2g} a step of the {most:.3g} "
                "that it can, so widen it"
            )
