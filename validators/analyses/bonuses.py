"""`unbounded-bonus`: a term whose formula pays ever more for something that the objective does not ask for."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.bounds import Bounds
from rewardkg.expr.intervals import Interval
from rewardkg.expr.nodes import Array, Node
from rewardkg.semantics.dependence import elements_read, linked_signals
from rewardkg.semantics.growth import growth
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.trials import Trials
from rewardkg.semantics.witness import figure
from rewardkg.spec.environment import Environment
from rewardkg.spec.fields import ends
from rewardkg.spec.origins import is_own_reward
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.validators.analyses import analysis

_MOST_SIGNALS, _MOST_ELEMENTS = 8, 3
# An array with no range may be a list of magnitudes. One that is named or measured so takes both signs.
_SIGNED_NAME = re.compile(r"vel|acc|torque|gyro|gravity|command|(joint|dof)_pos")
_MAGNITUDE_NAME = re.compile(r"norm|abs|mag|speed|err|limit")
_MOTION = re.compile(r"vel|speed|torque")
_SIGNED_UNITS = ("rad", "rad/s", "N*m", "Nm")


@analysis()
def unbounded_bonuses(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.spec.environment.dynamics:
        return
    formula_bounds = Bounds(lambda leaf: _without_range(prover, leaf))
    for payment in resolved.payments:
        if payment.is_potential or payment.term.origin == "intrinsic":
            continue
        if formula_bounds.span(payment.paid)[1] < math.inf:
            continue
        signals = _beside_the_objective(prover, payment)
        trials = prover.trials([payment.paid], experiments=(2 + _MOST_ELEMENTS) * len(signals) + 1) if signals else None
        for name, elements in signals.items() if trials else ():
            assert trials
            if how := _how_it_grows(resolved, trials, payment, name, elements) or _by_one(
                resolved, trials, payment, name, elements
            ):
                yield _finding(prover, payment, how)
                break


def _without_range(prover: Prover, leaf: Node) -> Interval:
    """A range is an assumption about the world, and no limit on what a term pays."""
    if leaf.detail.kind == "signal":
        return Interval(np.full(1, -np.inf), np.full(1, np.inf))
    return prover.ranges.interval(leaf)


def _beside_the_objective(prover: Prover, payment: Payment) -> dict[str, Array]:
    """The measurements that the term reads, and no metric with a target does."""
    resolved, env = prover.resolved, prover.resolved.spec.environment
    wanted = _wanted(resolved)
    # With no target to say otherwise, a reward's only term, or one that the ranges limit, may well be the task.
    is_limited_by_ranges = prover.ranges.bounds.span(payment.paid)[1] < math.inf
    may_be_the_task = not wanted and (is_limited_by_ranges or len(resolved.payments) == 1)
    found = {}
    for name, elements in elements_read(resolved, [payment.paid]).items():
        signal = env.signals[name]
        if signal.kind != "measurement" or is_own_reward(signal.from_):
            continue
        if may_be_the_task and not env.is_action(name):
            continue
        others = elements & ~wanted.get(name, np.False_)
        if others.any() and wanted.keys().isdisjoint(linked_signals(env, {name}) - {name}):
            found[name] = others
    return dict(list(found.items())[:_MOST_SIGNALS])


def _wanted(resolved: ResolvedReward) -> dict[str, Array]:
    metrics = resolved.spec.objective.metrics
    return elements_read(resolved, [node for name, node in resolved.metrics.items() if metrics[name].has_target])


def _how_it_grows(resolved: ResolvedReward, trials: Trials, payment: Payment, name: str, elements: Array) -> str | None:
    """Steady growth one way is how a task is usually paid, so it counts only where an `abs` or a square seems lost."""
    env = resolved.spec.environment
    on_last_step, throughout = (growth(trials, payment.paid, name, elements, mode) for mode in (False, True))
    for pushed in (on_last_step, throughout):
        if pushed.is_valley and pushed.is_unlimited.all(0).any():
            return f"the larger `{name}` is, in either direction"
    pushed = on_last_step if env.is_action(name) else throughout  # progress, as in `x - prev(x)`, is paid only once
    ways = (pushed.is_quadratic & ~pushed.is_exponential).any(1) & (not (pushed.far < 0).any())
    if _takes_both_signs(env, name):
        ways |= pushed.is_exponential.any(1)
        is_no_task = elements.sum() > 1 or env.is_action(name) or (_wanted(resolved) and _MOTION.search(name))
        if payment.fixed_scale < 0 and is_no_task:
            ways |= pushed.is_unlimited.any(1)
    up, down = np.ravel(ways)
    return f"the {'lower' if down else 'higher'} `{name}` is" if up or down else None


def _by_one(resolved: ResolvedReward, trials: Trials, payment: Payment, name: str, elements: Array) -> str | None:
    """One element of a short vector may have lost its square inside a kernel, where the others would hide that."""
    if not 1 < elements.sum() <= _MOST_ELEMENTS or not _takes_both_signs(resolved.spec.environment, name):
        return None
    for position in np.flatnonzero(elements):
        alone = (np.arange(elements.size) == position).reshape(elements.shape)
        up, down = np.ravel(growth(trials, payment.paid, name, alone, throughout=True).is_exponential.any(1))
        if up or down:
            return f"the {'lower' if down else 'higher'} element {position} of `{name}` is"
    return None


def _takes_both_signs(env: Environment, name: str) -> bool:
    signal = env.signals[name]
    lowest, highest = ends(signal.range)
    if signal.range is not None:
        return -math.inf < lowest < 0 < highest
    is_named_so = bool(_SIGNED_NAME.search(name)) and not _MAGNITUDE_NAME.search(name)
    return bool(signal.shape) and (env.is_action(name) or is_named_so or signal.unit in _SIGNED_UNITS)


def _finding(prover: Prover, payment: Payment, how: str) -> Finding:
    resolved = prover.resolved
    message = f"`{payment.name}` pays more {how}, and its formula sets no limit"
    if witness := prover.witness(payment.paid, above=0):
        when = witness.clause(resolved.spec.environment, resolved.inputs([payment.paid]))
        message += f"; it pays {figure(witness.value, signed=True)}{when}"
    help = "a cost needs a negative weight, and an `abs` or a square; if this is the task, add a metric with a target"
    return warning("unbounded-bonus", message, Place(payment.path), help, witness.example if witness else None)
