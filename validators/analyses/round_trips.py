"""`pays-round-trips` and `constant-reward`: rewards that are earned without getting anywhere."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.nodes import Array
from rewardkg.semantics import words
from rewardkg.semantics.dependence import elements_read
from rewardkg.semantics.direction import clear_change, typical
from rewardkg.semantics.draws import Draws
from rewardkg.semantics.progress import compared_signals, is_progress
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.trials import Trials
from rewardkg.semantics.witness import figure
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.validators.analyses import analysis
from rewardkg.validators.coverage import is_known_not_to_end

_KEPT = 0.4  # of what the way there pays. Less may be the curve of a ratio, as in a return on a price.
_MOST_PAIRS, _FEWEST_PAIRS, _MOST_SIGNALS = 0.75, 8, 4


@analysis()
def pays_round_trips(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    for payment in resolved.payments if not resolved.spec.environment.dynamics else ():
        if payment.is_potential or payment.term.origin == "intrinsic" or is_progress(payment.paid):
            continue
        signals = _reversible(resolved, payment)
        if signals and prover.ranges.bounds.span(payment.paid)[1] > 0:
            yield from [finding] if (finding := _round_trip(prover, payment, signals)) else []


def _reversible(resolved: ResolvedReward, payment: Payment) -> dict[str, Array]:
    """What the term compares with the step before, and a policy can probably take back. Memory may see to that."""
    if any(leaf.detail.kind == "memory" or leaf.detail.lag > 1 for leaf in payment.paid.inputs):
        return {}
    env, compared = resolved.spec.environment, compared_signals(resolved, payment.paid)
    targeted = (resolved.metrics[name] for name, metric in resolved.spec.objective.metrics.items() if metric.has_target)
    wanted = {name for node in targeted if not is_progress(node) for name in compared_signals(resolved, node)}
    found = {}
    for name, elements in elements_read(resolved, [payment.paid]).items() if compared else ():
        is_flag = ends(env.signals[name].range) == (0, 1)
        if name in compared - wanted and not is_flag and not words.has_word([name], words.TALLIES):
            found[name] = elements
    return dict(list(found.items())[:_MOST_SIGNALS])


def _round_trip(prover: Prover, payment: Payment, signals: dict[str, Array]) -> Finding | None:
    resolved = prover.resolved
    ending = resolved.terminated
    trials = prover.trials([payment.paid, resolved.incentive, ending], experiments=4 * len(signals))
    for name, elements in signals.items() if trials else ():
        assert trials
        a = trials.ordinary
        b = trials.moved(a, name, elements, throughout=False)
        steps = [trials.values(_step(*pair)) for pair in ((a, b), (b, a), (a, a), (b, b))]
        goes_on = np.all([step[ending] == 0 for step in steps], 0)
        own, whole = (np.array([step[node] for step in steps]) for node in (payment.paid, resolved.incentive))
        resting = own[2:].max(0)
        one_way = clear_change(resting, own[:2].max(0)) * goes_on
        gain, in_all = (clear_change(2 * paid[2:].max(0), paid[0] + paid[1]) for paid in (own, whole))
        is_kept = (one_way > 0) & (gain > _KEPT * one_way)
        if is_kept.sum() >= max(_FEWEST_PAIRS, _MOST_PAIRS * (one_way > 0).sum()) and (is_kept & (in_all > 0)).any():
            at = typical(gain * is_kept * (in_all > 0))
            return _finding(resolved, trials, payment, name, (a, b), at, own[:, at])
    return None


def _step(before: Draws, after: Draws) -> Draws:
    """From resting in the last state of one to the last state of the other."""
    signals = {
        name: np.concatenate([np.broadcast_to(values[-1], values[1:].shape), after.signals[name][-1:]])
        for name, values in before.signals.items()
    }
    return Draws(signals, before.terminated & False, before.truncated & False, before.progress)


def _finding(
    resolved: ResolvedReward,
    trials: Trials,
    payment: Payment,
    name: str,
    states: tuple[Draws, Draws],
    at: int,
    paid: Array,
) -> Finding:
    there, back = (trials.witness(_step(*pair), at, 0).example for pair in (states, states[::-1]))
    a, b = (np.ravel(one.signals[name][-1, at]) for one in states)
    place = int(np.argmax(a != b))
    moved = f"`{name}`" if len(a) == 1 else f"element {place} of `{name}`"
    return warning(
        "pays-round-trips",
        f"`{payment.name}` pays {figure(paid[0] + paid[1])} for taking {moved} from {figure(a[place])} to "
        f"{figure(b[place])} and back, and at most {figure(2 * paid[2:].max())} for resting as long",
        Place(payment.path),
        "charge for the way back as much as the way there pays, as a `potential` does; or pay only for a new best",
        there | {"steps": [*there["steps"], back["steps"][-1]]},
    )


@analysis()
def constant_reward(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    spec, (lowest, highest) = resolved.spec, prover.ranges.bounds.span(resolved.incentive)
    has_one_length = not resolved.endings and not resolved.fatal_violations and is_known_not_to_end(resolved)
    if lowest != highest or not (spec.return_.kind == "average" or has_one_length):
        return
    terms = [payment for payment in resolved.payments if not payment.is_potential and not payment.is_off]
    if highest and terms and (trials := prover.trials([resolved.incentive], experiments=1)):
        why = "the return is the mean" if spec.return_.kind == "average" else "no episode ends early"
        yield warning(
            "constant-reward",
            f"every step pays {figure(highest)}, and {why}, so every policy has the same return",
            Place(terms[0].path),
            "charge for failing, or pay for something that the policy can change",
            trials.witness(trials.at_rest(1), 0, highest).example,
        )
