"""`example-failed` and `preference-violated`: the tests inside a spec."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, error, warning
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scorer import Scorer
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array
from rewardkg.semantics.prover import Prover
from rewardkg.spec.models import Example, Expectation, RewardSpec
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.validators.analyses import analysis

_MOST_HELD = 40_000_000  # elements in memory for one example
_BUDGET = 4_000_000_000  # elements computed for all examples; a step of memory counts as a thousand an operation


@analysis(finds_errors=True)
def failed_examples(prover: Prover) -> Iterator[Finding]:
    resolved, spec = prover.resolved, prover.resolved.spec
    if not spec.examples:
        return
    scorer = RewardScorer(resolved, metrics=(), constraints=(), extras={"incentive": resolved.incentive})
    returns: dict[str, float] = {}  # without the potential terms
    budget = _BUDGET
    for name, example in spec.examples.items():
        path = "examples", name
        steps = sum(_repeats(example))
        cost = _cost(scorer.scorer, steps)
        if cost > budget or steps * scorer.scorer.footprint > _MOST_HELD:
            message = f"`{name}` was not run: the budget for examples ran out"
            yield warning("unproven-claim", message, Place(path, on_key=True), "use fewer or shorter examples")
            continue
        budget -= cost
        try:
            scored = scorer.score(_as_episode(spec, scorer.layout, path, example))
            _refuse_unplayable(scored, path, example)
        except InvalidReward as fault:
            yield from fault.findings
            continue
        returns[name] = scored.return_of(scored.extras["incentive"]).item()
        if example.expect:
            yield from _unmet((*path, "expect"), example.expect, scored)

    for i, ranking in enumerate(spec.preferences):
        for j, (better, worse) in enumerate(pairwise(ranking)):
            if (
                better in returns
                and worse in returns
                and not returns[better] > returns[worse] + 1e-12 * abs(returns[worse])
            ):
                message = (
                    f"`{better}` should beat `{worse}`, but returns {returns[better]:.7g} against {returns[worse]:.7g}"
                )
                yield error(
                    "preference-violated",
                    message,
                    Place(("preferences", i, j)),
                    "the reward does not rank them as you do: change its weights",
                )


def returns_by_term(resolved: ResolvedReward) -> dict[str, dict[str, float]]:
    """Give, for each example of a spec that passes, what each term adds to its return. Potentials are left out."""
    scorer = RewardScorer(resolved, metrics=(), constraints=())
    terms = [payment.name for payment in resolved.payments if not payment.is_potential]
    found = {}
    for name, example in resolved.spec.examples.items():
        scored = scorer.score(_as_episode(resolved.spec, scorer.layout, ("examples", name), example))
        found[name] = {term: scored.return_of(scored.terms[term]).item() for term in terms}
    return found


def _failure(message: str, path: KeyPath, help: str | None = None) -> Finding:
    return error("example-failed", message, Place(path), help)


def _repeats(example: Example) -> list[int]:
    return [int(step.get("repeat", 1)) for step in example.steps]


def _cost(scorer: Scorer, steps: int) -> int:
    one_by_one = 1000 * (scorer.sequential_work + 5) if scorer.sequential_work else 0
    return steps * (scorer.work + one_by_one) + 2000 * scorer.work


def _as_episode(spec: RewardSpec, layout: StateLayout, path: KeyPath, example: Example) -> Episodes:
    repeats = _repeats(example)
    start, signals = {}, {}
    for name, node in layout.signals.items():
        first = example.start.get(name, spec.environment.initial(name))
        is_read_at_reset = name in layout.reset_signals
        if first is None and (is_read_at_reset or name not in example.steps[0]):
            where = "under `start`" if is_read_at_reset else "under `start` or in the first step"
            message = f"the reward reads `{name}`, which has no value here"
            raise InvalidReward([_failure(message, (*path, "start"), f"give it {where}")])
        rows = np.empty((len(repeats) + 1, *node.shape))
        rows[0] = np.nan if first is None else first
        for i, step in enumerate(example.steps):
            rows[i + 1] = step.get(name, rows[i])
        start[name] = rows[:1]
        signals[name] = np.repeat(rows[1:], repeats, axis=0)

    def flag(name: str) -> Array:
        return np.repeat([bool(step.get(name)) for step in example.steps], repeats)

    return Episodes(np.zeros(1, int), start, signals, flag("terminated"), flag("truncated"), example.progress)


def _refuse_unplayable(scored: ScoredEpisodes, path: KeyPath, example: Example) -> None:
    def written(step: int) -> KeyPath:
        return *path, "steps", bisect.bisect_right(list(accumulate(_repeats(example))), step)

    if not scored.kept.all():
        length = scored.episodes.steps
        message = f"the episode ended on step {length}, and this step comes after"
        raise InvalidReward([_failure(message, written(length))])
    for name, values in scored.terms.items():
        if not np.isfinite(values).all():
            at = int(np.isfinite(values).argmin())
            raise InvalidReward([_failure(f"`{name}` is {values[at]} on step {at + 1}", written(at))])


def _unmet(path: KeyPath, expect: Expectation, played: ScoredEpisodes) -> Iterator[Finding]:
    series: list[tuple[KeyPath, str, tuple[float, ...] | None, Array]] = [
        (("rewards",), "the reward", expect.rewards, played.rewards)
    ]
    series += [(("terms", name), f"`{name}`", values, played.terms[name]) for name, values in expect.terms.items()]
    for keys, what, expected, actual in series:
        if expected is None:
            continue
        if len(expected) != len(actual):
            yield _failure(
                f"{len(expected)} values are expected, but the example has {len(actual)} steps",
                (*path, *keys),
            )
        elif (wrong := np.abs(actual - expected) > expect.tolerance).any():
            at = int(wrong.argmax())
            parts = ", ".join(
                f"{name} {values[at]:.7g}" for name, values in list(played.terms.items())[:25] if values[at]
            )
            message = f"on step {at + 1} {what} is {actual[at] + 0:.9g}, not {expected[at]:.9g}"
            yield _failure(message, (*path, *keys, at), f"the terms pay: {parts}" if parts else None)
    return_ = played.return_of(played.rewards).item()
    if expect.return_ is not None and not abs(return_ - expect.return_) <= expect.tolerance:
        yield _failure(f"the return is {return_:.9g}, not {expect.return_:.9g}", (*path, "return"))
