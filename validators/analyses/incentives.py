"""`dying-pays`, `stalling-pays` and `unbounded-return`.

Each needs a witness for the unwanted behaviour that beats a proved bound on the wanted one, so a rule that
cannot tell stays silent. Potential terms are left out, and progress is 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from rewardkg.expr.functions import FALSE, TRUE
from rewardkg.expr.nodes import Node, substitute
from rewardkg.findings import Finding, Place, warning
from rewardkg.returns.horizon import discounted_steps
from rewardkg.spec.design import Design, Payment
from rewardkg.spec.resolver import AT_TIME_LIMIT, SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis
from rewardkg.validators.finite import MIDWAY
from rewardkg.validators.witness import Witness, figure
from rewardkg.validators.world import World

_TIE = 1e-9


def midway(design: Design, node: Node, at_limit: bool = False) -> Node:
    """A node on a step that no clock cuts short, and that only the declared endings end."""
    named = any(SIMULATOR_TERMINATED in ending.inputs for ending in design.endings.values())
    unnamed = {} if named or design.spec.environment.dynamics else {SIMULATOR_TERMINATED: FALSE}
    return substitute(node, MIDWAY | unnamed | {AT_TIME_LIMIT: TRUE if at_limit else FALSE})


def _above(value: float) -> float:
    return value + _TIE * abs(value) if math.isfinite(value) else value


def _held(reward: float, gamma: float, steps: float | None) -> float:
    """The return of one reward paid again and again."""
    return 0.0 if reward == 0 or steps == 0 else reward * discounted_steps(gamma, steps)


def _can_judge(world: World) -> bool:
    """A simulator's own reward depends on the state in ways that only a transition table reveals."""
    design = world.design
    signals = design.spec.environment.signals
    read = (leaf.detail.name for leaf in design.inputs([design.incentive]) if leaf.detail.kind == "signal")
    opaque = (signals[name] for name in read if signals[name].from_ == "reward")
    return world.finite is not None or all(
        signal.range and signal.range[0] == signal.range[1] is not None for signal in opaque
    )


def _main_term(world: World, extreme: Callable[..., Payment]) -> Place:
    """The term that pays least or most while the episode goes on."""
    design = world.design
    goes_on = ~midway(design, design.terminated)

    def best(payment: Payment) -> float:
        return world.highest(midway(design, payment.paid), goes_on, enough=math.inf)

    payment = extreme((payment for payment in design.payments if not payment.is_potential), key=best)
    return Place((payment.role, payment.name), on_key=True)


@analysis()
def dying_pays(world: World) -> Iterator[Finding]:
    design = world.design
    if design.ending("failure") is FALSE or not _can_judge(world):
        return
    gamma, horizon = design.spec.return_.discount, design.spec.environment.horizon
    failure, success = (midway(design, design.ending(outcome)) for outcome in ("failure", "success"))
    neutral = midway(design, design.ending(None) | SIMULATOR_TERMINATED)
    reward, fails = midway(design, design.incentive), failure & ~success
    step = world.highest(reward, ~midway(design, design.terminated))
    # Living on is some ordinary steps and then another ending, so its best is at one extreme: at once or never.
    ways_out = [world.highest(reward, success), world.highest(reward, ~failure & neutral)]
    if horizon:
        last = world.highest(midway(design, design.incentive, at_limit=True), ~failure)
        living = max(*ways_out, _held(step, gamma, horizon - 1) + gamma ** (horizon - 1) * max(last, *ways_out))
    else:
        living = max(*ways_out, _held(step, gamma, None))
    if step == -math.inf or world.highest(reward, fails, enough=_above(living)) <= _above(living):
        return
    if witness := world.witness(reward, _above(living), fails, best=True):
        when = witness.clause(design.spec.environment, design.inputs([fails]))
        yield warning(
            "dying-pays",
            f"failing now returns {figure(witness.value)}{when}, and living on returns at most {figure(living)}",
            _main_term(world, min),
            "pay a bonus for each step alive"
            + (f", or make failure cost {figure(witness.value - living)} more" if living > -math.inf else ""),
            witness.example,
        )


def _steady(world: World, above: float) -> tuple[Witness, str] | None:
    design = world.design
    reward, goes_on = midway(design, design.incentive), ~midway(design, design.terminated)
    if world.highest(reward, goes_on, enough=above) <= above:
        return None
    witness = world.witness(reward, above, goes_on, steady=True, best=True)
    if witness is None:
        return None
    when = witness.clause(design.spec.environment, design.inputs([reward]), steady=True)
    return witness, f"holding still pays {figure(witness.value)} a step{when}"


@analysis()
def stalling_pays(world: World) -> Iterator[Finding]:
    design = world.design
    if design.ending("success") is FALSE or not _can_judge(world):
        return
    env, gamma = design.spec.environment, design.spec.return_.discount
    success = world.highest(midway(design, design.incentive), midway(design, design.ending("success")))
    if not math.isfinite(success):
        return
    steps = discounted_steps(gamma, env.horizon)
    # With no discount and no horizon, any pay beats success, and so does none if success costs something.
    threshold = _above(success) / steps if steps < math.inf else -math.ulp(0) if success < 0 else 0.0
    if found := _steady(world, threshold):
        witness, holding = found
        yield warning(
            "stalling-pays",
            f"{holding}, which returns {figure(_held(witness.value, gamma, env.horizon))}; "
            f"the best success pays {figure(success)}",
            _main_term(world, max),
            "make the dense term a `potential`, shift it below zero, or raise the success bonus; "
            "mark speeds with `rate_of`",
            witness.example,
        )


@analysis()
def unbounded_return(world: World) -> Iterator[Finding]:
    spec = world.design.spec
    if spec.return_.kind == "average" or spec.return_.discount < 1 or spec.environment.horizon or not _can_judge(world):
        return
    if found := _steady(world, above=0.0):
        witness, holding = found
        yield warning(
            "unbounded-return",
            f"{holding}, and with no discount and no horizon that adds up without bound",
            Place(("return", "kind")),
            "discount the return, or give the task a true horizon with `time_limit: terminate`",
            witness.example,
        )
