"""`reward-loop`: solve a finite MDP, and see whether any optimal policy reaches success."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import FALSE
from rewardkg.expr.nodes import Array, substitute
from rewardkg.returns import FiniteMDP, Solution, solve
from rewardkg.returns.horizon import discounted_steps
from rewardkg.returns.mdp import greedy
from rewardkg.semantics.finite import MIDWAY, FiniteSteps, NotFinite
from rewardkg.semantics.prover import Prover
from rewardkg.validators.analyses import analysis
from rewardkg.validators.analyses.incentives import midway

_BUDGET = 50_000_000  # transitions times steps, under a finite horizon
_HASTE = 0.99  # the discount under which the policy that "finishes" seeks success


@analysis()
def reward_loop(prover: Prover) -> Iterator[Finding]:
    resolved, steps = prover.resolved, prover.finite
    if steps is None or resolved.ending("success") is FALSE:
        return
    env, gamma = resolved.spec.environment, resolved.spec.return_.discount
    try:
        mdp = steps.mdp(resolved.incentive)
        succeeds = steps.values(substitute(resolved.ending("success"), MIDWAY))
        if env.horizon is None:
            stages = [solve(mdp, gamma)]
        elif env.horizon * max(len(mdp.state), math.prod(mdp.shape), 2000) > _BUDGET:
            raise NotFinite("its budget ran out: the horizon is too long")
        else:
            stages = _stages(mdp, steps.mdp(midway(resolved, resolved.incentive, at_limit=True)), gamma, env.horizon)
    except NotFinite as reason:
        prover.note(f"the MDP was not solved: {reason}")
        return
    if _reaches(mdp, stages, len(steps.starts), succeeds, endless=env.horizon is None):
        return

    name = next(name for name, ending in env.endings.items() if ending.outcome == "success")
    if not succeeds.any():
        place = Place(("environment", "endings", name), on_key=True)
        yield warning(
            "reward-loop",
            f"no policy at all reaches `{name}`",
            place,
            "check the ending against the transitions",
        )
        return
    path, cycle = _likeliest_path(mdp, stages[0].policy, int(steps.starts.argmax()))
    best = float(steps.starts @ stages[0].values[: len(steps.starts)])
    finishing = _finishing(mdp, steps, succeeds, gamma)
    route = " -> ".join(
        map(str, [steps.label(mdp.state[(cycle or path)[0]]), *map(steps.arrival, (cycle or path)[:12])])
    )
    route += " -> ..." * (len(cycle or path) > 12)
    witness = steps.example(path) | {"optimal_return": best, "finishing_return": finishing}
    ordinary = (payment for payment in resolved.payments if not payment.is_potential)
    payer = max(ordinary, key=lambda payment: steps.values(substitute(payment.paid, MIDWAY))[cycle or path].sum())
    place = Place((payer.role, payer.name), on_key=True)
    if cycle:
        lap = sum(mdp.reward[step] * gamma**t for t, step in enumerate(cycle))
        laps = discounted_steps(gamma ** len(cycle), env.horizon and env.horizon / len(cycle))
        witness |= {
            "cycle": [steps.label(mdp.state[step]) for step in cycle],
            "cycle_return": lap and float(lap * laps),
        }
        instead = f"the cycle {route} returns {witness['cycle_return']:.3f}"
    else:
        instead = f"it ends elsewhere, by {route}"
    yield warning(
        "reward-loop",
        f"no optimal policy reaches `{name}`: {instead}, "
        f"and finishing returns {finishing:.3f} (the best from the start is {best:.3f})",
        place,
        "pay for progress with a `potential`, which charges for going back, or pay more for success",
        {key: str(value) if isinstance(value, float) and np.isinf(value) else value for key, value in witness.items()},
    )


def _stages(mdp: FiniteMDP, on_last_step: FiniteMDP, gamma: float, horizon: int) -> list[Solution]:
    """The solution on each step of a finite horizon, first step first."""
    stages = [solve(on_last_step, gamma, horizon=1)]
    while len(stages) < horizon:
        stages.append(greedy(mdp.backup(stages[-1].values, gamma)))
    return stages[::-1]


def _reaches(mdp: FiniteMDP, stages: list[Solution], starts: int, succeeds: Array, endless: bool) -> bool:
    here = np.arange(mdp.shape[0]) < starts
    for stage in stages:
        optimal = stage.optimal[mdp.state, mdp.action]
        while True:
            taken = optimal & here[mdp.state]
            if (taken & succeeds).any():
                return True
            before, here = here, here.copy() if endless else np.zeros_like(here)
            here[mdp.next_state[taken & ~mdp.terminal]] = True
            if not endless or (here == before).all():
                break
    return False


def _likeliest_path(mdp: FiniteMDP, policy: Array, state: int) -> tuple[list[int], list[int]]:
    """The steps that a policy takes until it ends or repeats itself, and the cycle that they close."""
    chosen = np.flatnonzero(mdp.action == policy[mdp.state])
    likeliest = {int(mdp.state[step]): int(step) for step in chosen[np.argsort(mdp.probability[chosen])]}
    path: list[int] = []
    visited: dict[int, int] = {}
    while state in likeliest and state not in visited:
        visited[state] = len(path)
        path.append(likeliest[state])
        if mdp.terminal[path[-1]]:
            return path, []
        state = int(mdp.next_state[path[-1]])
    return path, path[visited[state] :] if state in visited else []


def _finishing(mdp: FiniteMDP, steps: FiniteSteps, succeeds: Array, gamma: float) -> float:
    """The return of heading straight for success, by the best paid of the quickest ways."""
    direct = solve(replace(mdp, reward=succeeds * 1.0), _HASTE).optimal[mdp.state, mdp.action]
    narrowed = FiniteMDP(*(getattr(mdp, column.name)[direct] for column in fields(mdp)))
    return float(steps.starts @ solve(narrowed, gamma).values[: len(steps.starts)])
