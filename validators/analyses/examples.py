"""`example-failed` and `preference-violated`: the tests inside a spec."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from rewardkg.compiler.episodes import EpisodeRunner, Episodes
from rewardkg.expr.nodes import Array
from rewardkg.findings import Finding, InvalidReward, KeyPath, Place, error, warning
from rewardkg.semantics.prover import Prover
from rewardkg.spec.models import Example, Expectation, RewardSpec
from rewardkg.validators.analyses import analysis

_MOST_HELD = 40_000_000  # elements in memory for one example
_BUDGET = 4_000_000_000  # elements computed for all examples; a step of memory counts as a thousand an operation


@dataclass
class _Played:
    rewards: Array
    terms: dict[str, Array]
    return_: float
    return_without_potentials: float


@analysis(finds_errors=True)
def failed_examples(prover: Prover) -> Iterator[Finding]:
    resolved, spec = prover.resolved, prover.resolved.spec
    if not spec.examples:
        return
    over = resolved.terminated | resolved.truncated
    runner = EpisodeRunner(
        resolved, [resolved.total(resolved.payments), resolved.incentive, over, *(p.paid for p in resolved.payments)]
    )
    returns: dict[str, float] = {}
    budget = _BUDGET
    for name, example in spec.examples.items():
        path = "examples", name
        steps = sum(int(step.get("repeat", 1)) for step in example.steps)
        cost = (
            steps * (runner.work + 1000 * (runner.sequential_work + 5 * bool(runner.reads.memory))) + 2000 * runner.work
        )
        if cost > budget or steps * runner.footprint > _MOST_HELD:
            message = f"`{name}` was not run: the budget for examples ran out"
            yield warning("unproven-claim", message, Place(path, on_key=True), "use fewer or shorter examples")
            continue
        budget -= cost
        try:
            played = _play(spec, runner, path, example)
        except InvalidReward as fault:
            yield from fault.findings
            continue
        returns[name] = played.return_without_potentials
        if example.expect:
            yield from _unmet((*path, "expect"), example.expect, played)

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


def _failure(message: str, path: KeyPath, help: str | None = None) -> Finding:
    return error("example-failed", message, Place(path), help)


def _play(spec: RewardSpec, runner: EpisodeRunner, path: KeyPath, example: Example) -> _Played:
    env = spec.environment
    repeats = [int(step.get("repeat", 1)) for step in example.steps]
    looked_back = {leaf.detail.name for leaf in runner.reads.history}
    signals = {}
    for name, shape in runner.signals.items():
        first = example.start.get(name, env.initial(name))
        if first is None and (name in looked_back or name not in example.steps[0]):
            where = "under `start`" if name in looked_back else "under `start` or in the first step"
            raise InvalidReward(
                [
                    _failure(
                        f"the reward reads `{name}`, which has no value here",
                        (*path, "start"),
                        f"give it {where}",
                    )
                ]
            )
        rows = np.empty((len(repeats) + 1, 1, *shape))
        rows[0] = np.nan if first is None else first
        for i, step in enumerate(example.steps):
            rows[i + 1] = step.get(name, rows[i])
        signals[name] = np.repeat(rows, [1, *repeats], axis=0)
    flags = (
        np.repeat([[bool(step.get(flag))] for step in example.steps], repeats, axis=0)
        for flag in ("terminated", "truncated")
    )
    episode = Episodes(signals, next(flags), next(flags), np.array([example.progress]))
    rewards, incentives, over, *paid = (values[:, 0] for values in runner.run(episode))
    terms = dict(zip((name for _, name, _ in spec.terms()), paid, strict=True))

    def written(step: int) -> KeyPath:
        return *path, "steps", bisect.bisect_right(list(accumulate(repeats)), step)

    if over[:-1].any():
        end = int(over.argmax())
        raise InvalidReward(
            [_failure(f"the episode ended on step {end + 1}, and this step comes after", written(end + 1))]
        )
    for name, values in terms.items():
        if not np.isfinite(values).all():
            at = int(np.isfinite(values).argmin())
            raise InvalidReward([_failure(f"`{name}` is {values[at]} on step {at + 1}", written(at))])
    count = len(rewards)
    weights = np.full(count, 1 / count) if spec.return_.kind == "average" else spec.return_.discount ** np.arange(count)
    return _Played(rewards, terms, float(weights @ rewards), float(weights @ incentives))


def _unmet(path: KeyPath, expect: Expectation, played: _Played) -> Iterator[Finding]:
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
    if expect.return_ is not None and not abs(played.return_ - expect.return_) <= expect.tolerance:
        yield _failure(f"the return is {played.return_:.9g}, not {expect.return_:.9g}", (*path, "return"))
