"""`opposes-objective` and `flat-at-target`: how the terms that read a metric's signals move with that metric."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import sum_of
from rewardkg.expr.nodes import Array, Node
from rewardkg.semantics.dependence import elements_read, may_read_anything, signals_read
from rewardkg.semantics.direction import clear_change, typical
from rewardkg.semantics.draws import Draws, landmarks
from rewardkg.semantics.progress import compared_signals
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.trials import Trials
from rewardkg.semantics.witness import figure
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.validators.analyses import analysis

# Shares of the changes that take a metric further from its target, and change the pay.
_NEARLY_ALL = 0.9
_TOO_MANY = 0.25  # for a term that reads nothing else, and so has no other purpose
_FEWEST_CHANGES = 8
_MOST_METRICS, _MOST_SIGNALS = 12, 6
# Shares of all that the terms can pay for a metric.
_NOTHING_LEFT, _HARDLY_LOST = 1e-3, 1e-2
_OFFSETS = np.geomspace(1e-3, 1e3, 49)


def _targeted(resolved: ResolvedReward) -> list[str]:
    """A finite MDP has no steps between its states, and a simulator's own reward cannot be seen into."""
    if resolved.spec.environment.dynamics or may_read_anything(resolved, [resolved.incentive]):
        return []
    # On the steps where its `when` does not hold, a term may rightly pay for the opposite of a metric.
    metrics = resolved.spec.objective.metrics
    return [name for name, metric in metrics.items() if metric.has_target and not metric.when][:_MOST_METRICS]


def _rates(resolved: ResolvedReward) -> dict[str, str]:
    """For a signal, the one that is its rate."""
    signals = resolved.spec.environment.signals
    return {
        one.rate_of: name for name, one in signals.items() if one.rate_of and signals[one.rate_of].shape == one.shape
    }


def _driving(resolved: ResolvedReward, node: Node) -> dict[str, Array]:
    """The elements that a node reads. A signal that has a rate is moved through that rate."""
    rates, found = _rates(resolved), dict[str, Array]()
    for name, elements in elements_read(resolved, [node]).items():
        driver = rates.get(name, name)
        found[driver] = found.get(driver, False) | elements
    return found


def _terms_for(resolved: ResolvedReward, metric: str) -> list[Payment]:
    """Those that read some of each signal that the metric does."""
    needed = _driving(resolved, resolved.metrics[metric])
    found = []
    for payment in resolved.payments if needed else ():
        read = {} if payment.is_potential else _driving(resolved, payment.paid)
        if all(name in read and (read[name] & elements).any() for name, elements in needed.items()):
            found.append(payment)
    return found


@dataclass
class _Changes:
    """Pairs of steps, on the second of which a metric is further from its target."""

    trials: Trials
    # The nearer, the further, and the episode in them: for most terms, and for those in `two_step`.
    steps: tuple[list[tuple[Draws, Draws, int]], ...]
    metric: Array  # [2, pairs]
    paid: dict[str, Array]  # by term, [2, pairs]
    are_off_target: Array  # whether the nearer step is off target too
    is_exact: bool  # whether the target is known for one step
    two_step: set[str]  # the terms that compare the metric's signals with their past, which only they see change

    def gains(self, terms: list[Payment]) -> Array:
        return clear_change(*sum((self.paid[one.name] for one in terms), np.zeros(self.metric.shape)))

    def opposed_share(self, terms: list[Payment], only_off_target: bool = False) -> float:
        """To pay less for overshooting a target is no fault, so pairs that cross it count only for want of others."""
        gains = self.gains(terms) * self.are_off_target
        if np.count_nonzero(gains) < _FEWEST_CHANGES and not only_off_target:
            gains = self.gains(terms)
            if self.is_exact and self.are_off_target.sum() >= _FEWEST_CHANGES and self._is_best_on_target(terms):
                gains = np.minimum(gains, 0)
        changed = np.count_nonzero(gains)
        return np.count_nonzero(gains > 0) / changed if changed >= _FEWEST_CHANGES else math.nan

    def _is_best_on_target(self, terms: list[Payment]) -> bool:
        """As `min(speed, 30)` is under a limit of 32."""
        nearer, further = sum((self.paid[one.name] for one in terms), np.zeros(self.metric.shape))
        on_target = nearer[~self.are_off_target & np.isfinite(nearer)]
        return bool(on_target.size) and not (clear_change(on_target.max(), further) > 0).any()

    def pays_for_regress(self, term: Payment) -> bool:
        """A cost of changing, which moving away merely avoids, does not."""
        is_opposed = self.gains([term]) > 0
        return self.opposed_share([term]) >= _NEARLY_ALL and bool((self.paid[term.name][1][is_opposed] > 0).any())


@analysis()
def opposes_objective(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    found = {}
    for metric in _targeted(resolved):
        terms = _terms_for(resolved, metric)
        if terms and (changes := _changes(prover, metric, terms)):
            found[metric] = terms, changes
    # A term that serves one metric at the cost of another is a trade-off.
    serving = {
        (metric, term.name)
        for metric, (terms, changes) in found.items()
        for term in terms
        if changes.opposed_share([term]) <= 1 - _NEARLY_ALL
    }
    for metric, (terms, changes) in found.items():
        busy = {name for other, name in serving if other != metric and (metric, name) not in serving}
        if culprit := _culprit(prover, metric, [term for term in terms if term.name not in busy], changes):
            yield _opposing(resolved, metric, culprit, changes)


def _culprit(prover: Prover, metric: str, terms: list[Payment], changes: _Changes) -> Payment | None:
    resolved = prover.resolved
    if regress := next(
        (term for term in terms if term.name in changes.two_step and changes.pays_for_regress(term)), None
    ):
        return regress
    if not (terms := [term for term in terms if term.name not in changes.two_step]):
        return None
    worst = max(terms, key=lambda term: np.count_nonzero(changes.gains([term]) > 0))
    reads_no_more = _driving(resolved, worst.paid).keys() <= _driving(resolved, resolved.metrics[metric]).keys()
    is_often_opposed = reads_no_more and changes.opposed_share(terms, only_off_target=True) >= _TOO_MANY
    if is_often_opposed or changes.opposed_share(terms) >= _NEARLY_ALL:
        return worst
    for term in terms:  # a cost may well grow with progress, as long as the whole reward does too
        is_cost = prover.ranges.bounds.span(term.paid)[1] <= 0 or term.fixed_scale < 0
        if term.role == "base" and not is_cost and changes.opposed_share([term]) >= _NEARLY_ALL:
            return term
    return None


def _opposing(resolved: ResolvedReward, metric: str, term: Payment, changes: _Changes) -> Finding:
    pair = typical(changes.gains([term]))
    *draws, episode = changes.steps[term.name in changes.two_step][pair]
    paid = changes.paid[term.name][:, pair]
    nearer, further = (changes.trials.witness(one, episode, value) for one, value in zip(draws, paid, strict=True))
    was, now = map(figure, changes.metric[:, pair])
    return warning(
        "opposes-objective",
        f"`{term.name}` pays more as `{metric}` moves away from its target "
        f"({resolved.spec.objective.metrics[metric].target}): {figure(nearer.value, signed=True)} on a step "
        f"that measures {was}, and {figure(further.value, signed=True)} on one that measures {now}",
        Place(term.path),
        "look for a lost minus, a lost `abs` or square, or a wrong axis",
        further.example,
        nearer.example,
    )


def _changes(prover: Prover, name: str, terms: list[Payment]) -> _Changes | None:
    resolved = prover.resolved
    metric, failure = resolved.metrics[name], resolved.ending("failure")
    drivers = dict(list(_driving(resolved, metric).items())[:_MOST_SIGNALS])
    nodes = [metric, failure, *(term.paid for term in terms), *(resolved.signals[driver] for driver in drivers)]
    trials = prover.trials(nodes, experiments=2 * len(drivers) + 2)
    if trials is None:
        return None
    # A term may read the state before the step, so that is changed too, unless the metric compares the two.
    throughout = not any(leaf.detail.lag for leaf in metric.inputs)
    first = _integrated(resolved, trials, trials.ordinary)
    before = trials.values(first)
    low, high, is_exact = _target_for_a_step(resolved, name)
    measured_on = signals_read(resolved, [metric])
    two_step = {term.name for term in terms if throughout and compared_signals(resolved, term.paid) & measured_on}

    steps: tuple[list[tuple[Draws, Draws, int]], ...] = [], []
    columns, are_off_target = [], []
    for driver, elements in drivers.items():
        second = _integrated(resolved, trials, trials.moved(first, driver, elements, throughout))
        after, late = trials.values(second), _with_past_of(first, second)
        if two_step:
            at_last = trials.values(late)
            after |= {term.paid: at_last[term.paid] for term in terms if term.name in two_step}
        with np.errstate(all="ignore"):
            gaps = np.array([np.maximum(low - one[metric], one[metric] - high) for one in (before, after)])
        counts = (clear_change(*gaps) != 0) & (before[failure] == after[failure])
        counts &= gaps.max(0) > 0
        are_off_target.append(is_exact & (gaps.min(0)[counts] > 0))
        values = np.array([[one[node] for node in (metric, *(t.paid for t in terms))] for one in (before, after)])
        is_swapped = gaps[0] > gaps[1]
        columns.append(np.where(is_swapped, values[::-1], values)[..., counts])
        episodes = np.flatnonzero(counts).tolist()
        for own, other in zip(steps, (second, late), strict=True):
            own.extend((other, first, at) if is_swapped[at] else (first, other, at) for at in episodes)
    measured, *paid = np.concatenate(columns, axis=-1).swapaxes(0, 1)
    by_term = dict(zip([term.name for term in terms], paid, strict=True))
    return _Changes(trials, steps, measured, by_term, np.concatenate(are_off_target), is_exact, two_step)


def _with_past_of(past: Draws, present: Draws) -> Draws:
    signals = {name: np.concatenate([values[:-1], present.signals[name][-1:]]) for name, values in past.signals.items()}
    return replace(past, signals=signals)


def _target_for_a_step(resolved: ResolvedReward, name: str) -> tuple[float, float, bool]:
    """Its two ends, and whether they are known. A sum is spread over the longest episode."""
    metric, steps = resolved.spec.objective.metrics[name], resolved.spec.environment.max_steps
    low, high = ends((metric.at_least, metric.at_most))
    if metric.over != "sum":
        return low, high, True
    return low / (steps or 1), high / (steps or 1), steps is not None


def _integrated(resolved: ResolvedReward, trials: Trials, draws: Draws) -> Draws:
    """With each signal following its rate."""
    dt = resolved.spec.environment.dt or 1.0
    for name, rate in _rates(resolved).items():
        if name in draws.signals and rate in draws.signals:
            travelled = (draws.signals[rate].cumsum(0) - draws.signals[rate][0]) * dt
            draws = draws.with_signal(name, trials.within_range(name, draws.signals[name][0] + travelled))
    return draws


@analysis()
def flat_at_target(prover: Prover) -> Iterator[Finding]:
    """Find a reward that stops paying before an error's upper limit.

    For an error with an upper limit: the pay is followed while one number takes the error from nothing to large.
    """
    resolved = prover.resolved
    for name in _targeted(resolved):
        metric, error = resolved.spec.objective.metrics[name], resolved.metrics[name]
        terms = _terms_for(resolved, name)
        if not terms or metric.over == "sum" or metric.at_least is not None or (limit := metric.at_most or 0) <= 0:
            continue
        paid = sum_of(term.paid for term in terms)
        lowest, highest = prover.ranges.bounds.span(paid)
        trials = prover.trials([error, paid], experiments=4) if math.isfinite(highest - lowest) else None
        if trials is None:
            continue
        draws = _sweep(resolved, trials, error, limit)
        values = trials.values(draws)
        if fault := _flatness(values[error], values[paid], limit):
            at, what, help = fault
            main = max(terms, key=lambda term: np.ptp(prover.ranges.bounds.span(term.paid)))
            witness = trials.witness(draws, at, values[paid][at])
            message = (
                f"`{main.name}` {what} when `{name}` is {figure(values[error][at])}; its target is {metric.target}"
            )
            yield warning("flat-at-target", message, Place(main.path), help, witness.example)


def _sweep(resolved: ResolvedReward, trials: Trials, error: Node, limit: float) -> Draws:
    """One element that the error reads is swept around each of its constants. All else is at rest."""
    read = elements_read(resolved, [error])
    name = max(read, key=lambda one: one in signals_read(resolved, [resolved.terminated]))
    centres = landmarks([error])[:5]
    values = (np.concatenate([centres, -centres])[:, None] + limit * np.concatenate([[0], _OFFSETS])).ravel()
    draws = trials.at_rest(len(values))
    swept = draws.signals[name].reshape(trials.steps + 1, len(values), -1)
    swept[:, :, read[name].argmax()] = values
    return draws.with_signal(name, trials.within_range(name, swept.reshape(draws.signals[name].shape)))


def _flatness(errors: Array, paid: Array, limit: float) -> tuple[int, str, str] | None:
    """The step that shows it, what the term does there, and what to do."""
    order = [at for at in np.argsort(errors) if np.isfinite(errors[at]) and np.isfinite(paid[at])]
    errors, paid = errors[order], paid[order]
    if not order or errors[0] > limit / 100 or errors[-1] < 4 * limit or paid[0] <= paid[-1]:
        return None
    left = (paid - paid[-1]) / (paid[0] - paid[-1])
    if len(np.unique(left.round(9))) < 5:  # a bonus for being on target is flat by design
        return None
    edge, twice = np.searchsorted(errors, [limit, 2 * limit], side="right") - 1
    if errors[edge] > limit / 2 and abs(left[edge:]).max() < _NOTHING_LEFT:
        what = f"is already down to {max(left[edge], 0):.1g} of its range"
        return order[edge], what, "widen it, so that a policy that is nearly good enough is paid for getting closer"
    if errors[twice] > limit and abs(1 - left[: twice + 1]).max() < _HARDLY_LOST:
        what = f"still pays {left[twice]:.1%} of its range"
        return order[twice], what, "narrow it, so that missing the target costs something"
    return None
