"""`dying-pays`, `stalling-pays` and `unbounded-return`.

Each needs a witness for the unwanted behaviour that beats a proved bound on the wanted one, so a rule that
cannot tell stays silent. Potential terms are left out, and progress is 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import FALSE, TRUE
from rewardkg.expr.nodes import Node, constant, ordered, substitute
from rewardkg.returns.horizon import discounted_steps
from rewardkg.semantics.failures import failures, supposing
from rewardkg.semantics.finite import MIDWAY
from rewardkg.semantics.progress import is_progress
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import Witness, figure
from rewardkg.spec.fields import ends
from rewardkg.spec.origins import is_own_reward
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.spec.resolver import AT_TIME_LIMIT, SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis

_TIE = 1e-9
_LARGEST = 1e300


def midway(resolved: ResolvedReward, node: Node, at_limit: bool = False) -> Node:
    """A node on a step that no clock cuts short, and that only the declared endings end."""
    named = any(SIMULATOR_TERMINATED in ending.inputs for ending in resolved.endings.values())
    unnamed = {} if named or resolved.spec.environment.dynamics else {SIMULATOR_TERMINATED: FALSE}
    return substitute(node, MIDWAY | unnamed | {AT_TIME_LIMIT: TRUE if at_limit else FALSE})


def _above(value: float) -> float:
    return value + _TIE * abs(value) if math.isfinite(value) else value


def _held(reward: float, gamma: float, steps: float | None) -> float:
    """The return of one reward paid again and again."""
    return 0.0 if reward == 0 or steps == 0 else reward * discounted_steps(gamma, steps)


def _can_judge(prover: Prover, rule: str) -> bool:
    """A simulator's own reward depends on the state in ways that only a transition table reveals."""
    resolved = prover.resolved
    signals = resolved.spec.environment.signals
    read = (leaf.detail.name for leaf in resolved.inputs([resolved.incentive]) if leaf.detail.kind == "signal")
    opaque = (signals[name] for name in read if is_own_reward(signals[name].from_))
    if prover.finite is not None or all(len(set(ends(signal.range))) == 1 for signal in opaque):
        return True
    prover.skip([rule], "a term passes on the simulator's own reward, which could pay anything")
    return False


def _best_success(prover: Prover, paid: Node) -> float:
    """A failure on the same step is a failure, unless there is no success without one."""
    resolved = prover.resolved
    reward, success = midway(resolved, paid), midway(resolved, resolved.ending("success"))
    clean = prover.highest(reward, success & ~midway(resolved, resolved.ending("failure")))
    return clean if clean > -math.inf else prover.highest(reward, success)


def _note_unbounded_costs(prover: Prover, rule: str, when: Node) -> None:
    """With no range on `d`, the cost `-d` could be a gain of any size."""
    resolved = prover.resolved
    for payment in resolved.payments:
        paid = midway(resolved, payment.paid)
        is_cost = payment.fixed_scale < 0 and not payment.is_potential
        if is_cost and prover.highest(paid, when, enough=_LARGEST) == math.inf:
            prover.skip([rule], f"`{payment.name}` has no upper bound; give its signals a `range`")
            return
    signals = resolved.spec.environment.signals
    read = (leaf.detail.name for leaf in resolved.inputs([resolved.incentive]) if leaf.detail.kind == "signal")
    if not all(signals[name].range for name in read):
        prover.skipped[rule] = None


def _paying_least(prover: Prover) -> Place:
    """The term that pays least while the episode goes on."""
    resolved = prover.resolved
    goes_on = ~midway(resolved, resolved.terminated)

    def best(payment: Payment) -> float:
        return prover.highest(midway(resolved, payment.paid), goes_on, enough=math.inf)

    payment = min((payment for payment in resolved.payments if not payment.is_potential), key=best)
    return Place((payment.role, payment.name), on_key=True)


@analysis()
def dying_pays(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.ending("failure") is FALSE or not _can_judge(prover, "dying-pays"):
        return
    gamma, horizon = resolved.spec.return_.discount, resolved.spec.environment.horizon
    failure, success = (midway(resolved, resolved.ending(outcome)) for outcome in ("failure", "success"))
    neutral = midway(resolved, resolved.ending(None) | SIMULATOR_TERMINATED)
    reward, fails = midway(resolved, resolved.incentive), failure & ~success
    step = prover.highest(reward, ~midway(resolved, resolved.terminated))
    # Living on is some ordinary steps and then another ending, so its best is at one extreme: at once or never.
    ways_out = [_best_success(prover, resolved.incentive), prover.highest(reward, ~failure & neutral)]
    if horizon:
        last = prover.highest(midway(resolved, resolved.incentive, at_limit=True), ~failure)
        living = max(*ways_out, _held(step, gamma, horizon - 1) + gamma ** (horizon - 1) * max(last, *ways_out))
    else:
        living = max(*ways_out, _held(step, gamma, None))
    if living == math.inf:
        _note_unbounded_costs(prover, "dying-pays", ~failure)
    if step == -math.inf:
        return
    may_pay = prover.highest(reward, fails, enough=_above(living)) > _above(living)
    if may_pay and (witness := prover.witness(reward, _above(living), fails, best=True)):
        when = witness.clause(resolved.spec.environment, resolved.inputs([fails]))
        yield warning(
            "dying-pays",
            f"failing now returns {figure(witness.value)}{when}, and living on returns at most {figure(living)}",
            _paying_least(prover),
            "pay a bonus for each step alive"
            + (f", or make failure cost {figure(witness.value - living)} more" if living > -math.inf else ""),
            witness.example,
        )
    elif step <= 0 and living <= 0 and not _charges_for_failure(prover):
        prover.note(
            "`dying-pays` could not tell: no step pays more than 0 and a failure costs nothing, so only a nearly "
            "perfect policy gains by living on; replay a log to see if real episodes do"
        )


def _charges_for_failure(prover: Prover) -> bool:
    resolved = prover.resolved
    causes = {node for one in failures(resolved).values() for node in supposing(resolved, one, True)}
    return not causes.isdisjoint(ordered([resolved.incentive]))


@analysis()
def endings_without_outcome(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.ending("failure") is FALSE and resolved.ending("success") is FALSE:
        read = set(ordered([resolved.incentive]))
        for name in [name for name, ending in resolved.endings.items() if ending not in read][:1]:
            prover.skip(["dying-pays", "stalling-pays"], f"the ending `{name}` has no `outcome`")
    yield from ()


def _paying_most(prover: Prover, still: Witness) -> Place:
    """The term that pays most on the last step of a witness that holds still."""
    resolved = prover.resolved
    step = still.example["steps"][-1]

    def paid(payment: Payment) -> float:
        node = midway(resolved, payment.paid)
        signals = [leaf for leaf in node.inputs if leaf.detail.kind == "signal" and leaf.detail.name in step]
        values = {leaf: constant(np.broadcast_to(step[leaf.detail.name], leaf.shape).astype(float)) for leaf in signals}
        return prover.ranges.bounds.span(substitute(node, values))[1]

    payment = max((payment for payment in resolved.payments if not payment.is_potential), key=paid)
    return Place((payment.role, payment.name), on_key=True)


def _steady(prover: Prover, above: float) -> tuple[Witness, str] | None:
    resolved = prover.resolved
    reward, goes_on = midway(resolved, resolved.incentive), ~midway(resolved, resolved.terminated)
    if prover.highest(reward, goes_on, enough=above) <= above:
        return None
    witness = prover.witness(reward, above, goes_on, steady=True, best=True)
    if witness is None:
        return None
    when = witness.clause(resolved.spec.environment, resolved.inputs([reward]), steady=True)
    return witness, f"holding still pays {figure(witness.value)} a step{when}"


@analysis()
def stalling_pays(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.ending("success") is FALSE or not _can_judge(prover, "stalling-pays"):
        return
    env, gamma = resolved.spec.environment, resolved.spec.return_.discount
    success = _best_success(prover, resolved.incentive)
    if success == math.inf:  # a policy can collect the pay for progress first, and then stall
        others = (one for one in resolved.payments if not one.is_potential and not is_progress(one.paid))
        success = _best_success(prover, resolved.total(others))
    if success == math.inf:
        _note_unbounded_costs(prover, "stalling-pays", midway(resolved, resolved.ending("success")))
    if not math.isfinite(success):
        return
    steps = discounted_steps(gamma, env.horizon)
    # With no discount and no horizon, any pay beats success, and so does none if success costs something.
    threshold = _above(success) / steps if steps < math.inf else -math.ulp(0) if success < 0 else 0.0
    if found := _steady(prover, threshold):
        witness, holding = found
        yield warning(
            "stalling-pays",
            f"{holding}, which returns {figure(_held(witness.value, gamma, env.horizon))}; "
            f"the best success pays {figure(success)}",
            _paying_most(prover, witness),
            "make the dense term a `potential`, shift it below zero, or raise the success bonus; "
            "mark speeds with `rate_of`",
            witness.example,
        )


@analysis()
def unbounded_return(prover: Prover) -> Iterator[Finding]:
    spec = prover.resolved.spec
    if (
        spec.return_.kind == "average"
        or spec.return_.discount < 1
        or spec.environment.horizon
        or not _can_judge(prover, "unbounded-return")
    ):
        return
    if found := _steady(prover, above=0.0):
        witness, holding = found
        yield warning(
            "unbounded-return",
            f"{holding}, and with no discount and no horizon that adds up without bound",
            Place(("return", "kind")),
            "discount the return, or give the task a true horizon with `time_limit: terminate`",
            witness.example,
        )
