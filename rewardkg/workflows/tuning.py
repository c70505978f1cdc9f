"""`tune`: probe, fit weights to all the behaviours so far, and probe again, until no exploit is found."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg import api
from rewardkg.audit.ranking import Appraiser, Earnings, gains
from rewardkg.exploits.fitting import LEAD, Limits, fitted, size_of
from rewardkg.exploits.probing import Behaviour, Outcome, open_arena, run_probe
from rewardkg.findings import RewardKGError, did_you_mean
from rewardkg.library import bundled
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import FrozenDict, ends
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.store.store import Store, open_store
from rewardkg.validators.analyses.examples import returns_by_term
from rewardkg.versions.rewriting import rewrite
from rewardkg.workflows.known_behaviours import known_behaviours
from rewardkg.workflows.probing import STEPS, ProbeResult, check_request, recorded, result_of

_MOST_ROUNDS = 4
# The lead that is asked for, and whether also from the first step. A good behaviour that was found under bad weights
# may dawdle, and so not lead from there until the next probe has refined it.
_DEMANDS = ((LEAD, True), (0.3, True), (LEAD, False), (0.3, False))
_TOO_SMALL = 0.03  # a change of a weight's logarithm that is not worth making
OnRound = Callable[[int, str, int], None]  # the round, what is being done, and its steps so far


@dataclass(frozen=True)
class TuneResult:
    """The result of `tune`. If it is not `repaired`, `weights` and `spec` are as they were."""

    repaired: bool
    reason: str
    weights: dict[str, float]  # of every term whose weight is a number
    changed: dict[str, float]  # the old weights of those that differ
    spec: RewardSpec
    blamed: str | None  # the term whose expression must change
    in_the_way: list[str]  # the claims, examples and preferences that forbid a repair
    probes: list[ProbeResult]

    def __str__(self) -> str:
        changes = [f"  {name}: {old:g} -> {self.weights[name]:g}" for name, old in self.changed.items()]
        return "\n".join([f"{'repaired' if self.repaired else 'not repaired'}: {self.reason}", *changes])


def tune(
    spec: api.Source,
    free: Sequence[str] = (),
    write: bool = False,
    *,
    steps: int = STEPS,
    seed: int = 0,
    store: api.StoreLike | None = None,
    record: bool = True,
    good: Sequence[Any] = (),
) -> TuneResult:
    """Find the least change of weights under which `probe` finds no exploit. No sign changes.

    Args:
        spec: As for `probe`, which also explains the last arguments. `steps` is for each of up to five probes.
        free: The terms whose weights may change; by default, all that are numbers other than 0.
        write: Set the new weights in the spec's YAML file, if it is repaired. Its comments stay.

    Raises:
        RewardKGError: If the spec cannot be probed, a term cannot be free, or there is no file to write.
    """
    kept = open_store(store)
    return tune_and_record(api.checked(spec, kept), free, write, steps, seed, kept, record, good)


def tune_and_record(
    reward: api.CheckedReward,
    free: Sequence[str],
    write: bool,
    steps: int,
    seed: int,
    store: Store,
    record: bool,
    good: Sequence[Any],
    on_round: OnRound = lambda *_: None,
) -> TuneResult:
    spec = reward.spec
    given = check_request(steps, seed, good)
    names = _free_terms(spec, [free] if isinstance(free, str) else free)
    path = _file_of(spec) if write else None
    tuner = _Tuner(reward, names)
    with contextlib.closing(open_arena(reward)) as arena:
        known, notes = known_behaviours(reward, arena, store, given)
        probes = []
        for number in range(_MOST_ROUNDS + 1):
            clock = time.monotonic()
            earlier = [one.source for one in tuner.behaviours if one.source not in known]

            def on_progress(stage: str, done: int, number: int = number) -> None:
                on_round(number, stage, done)

            outcome = run_probe(tuner.present, arena, steps, seed + number, [*known, *earlier[-4:]], on_progress)
            is_last = not tuner.take_in(outcome, may_go_on=number < _MOST_ROUNDS)
            # The first probe is the evidence, and the last is of the result.
            is_kept = record and (number == 0 or (is_last and tuner.is_repaired))
            found = recorded(
                tuner.probed.spec, outcome, seed + number, time.monotonic() - clock, notes, store if is_kept else None
            )
            probes.append(result_of(found, is_kept))
            if is_last:
                break

    tuned = tuner.present.spec if tuner.is_repaired else spec
    weights, before = _weights(tuned), _weights(spec)
    changed = {name: old for name, old in before.items() if weights[name] != old}
    if path and changed:
        roles = {name: role for role, name, _ in spec.terms()}
        rewrite(path, spec, {(roles[name], name, "weight"): weights[name] for name in changed}, tuned)
    return TuneResult(tuner.is_repaired, tuner.reason, weights, changed, tuned, tuner.blamed, tuner.in_the_way, probes)


def _weights(spec: RewardSpec) -> dict[str, float]:
    return {name: term.weight for _, name, term in spec.terms() if isinstance(term.weight, float)}


def _free_terms(spec: RewardSpec, asked: Sequence[str]) -> list[str]:
    terms = {**spec.base, **spec.shaping}
    can_be = [name for name, weight in _weights(spec).items() if weight and terms[name].potential is None]
    for name in asked:
        if name not in terms:
            hint = did_you_mean(name, terms)
            raise RewardKGError(f"there is no term `{name}`" + (f"; {hint}" if hint else ""))
        if name not in can_be:
            raise RewardKGError(f"`{name}` cannot be tuned: it is a potential, or its weight is 0 or a schedule")
    return list(dict.fromkeys(asked)) or can_be


def _file_of(spec: RewardSpec) -> Path:
    document = sources_of(spec).reward
    path = Path(document.file) if document else None
    if path is None or path.suffix.lower() not in (".yaml", ".yml") or path in bundled("reward").values():
        raise RewardKGError("--write edits a YAML file of yours; `rewardkg library NAME > FILE` copies a bundled one")
    return path


class _Tuner:
    def __init__(self, reward: api.CheckedReward, free: list[str]) -> None:
        self._original, self._free = reward, free
        self._appraiser = Appraiser(reward.resolved)
        self.present = self.probed = reward
        self.behaviours: list[Behaviour] = []
        self._earnings: list[Earnings] = []  # under the original weights, from which the change is measured
        self.is_repaired = False
        self.reason = ""
        self.blamed: str | None = None
        self.in_the_way: list[str] = []

    def take_in(self, outcome: Outcome, may_go_on: bool) -> bool:
        """Says whether there are new weights to probe."""
        self.probed = self.present
        if outcome.result == "none-found":
            self.is_repaired = True
            is_same = self.present is self._original
            self.reason = "the probe finds no exploit" + (
                ", so nothing needs to change" if is_same else " under the new weights"
            )
            return False
        for behaviour in filter(None, (outcome.bad, outcome.good)):
            self.behaviours.append(behaviour)
            self._earnings.append(self._appraiser.earnings(behaviour.episodes))
        goods = [one for one in self._earnings if one.meets]
        bads = [one for one in self._earnings if one.misses]
        if not goods:
            self.reason = "the probe found nothing that meets the objective; give it more --steps, or a --good run"
        elif not may_go_on:
            self.reason = f"after {_MOST_ROUNDS} changes of weights, missing the objective still earns as much"
        elif not (factors := self._least(goods, bads, self._free, _limits(self._original, self._free)[0])):
            self._explain(goods, bads)
        else:
            return self._adopt(factors)
        return False

    def _least(
        self, goods: list[Earnings], bads: list[Earnings], free: list[str], limits: Limits
    ) -> dict[str, float] | None:
        for demand in _DEMANDS:
            if found := [one for good in goods if (one := fitted(good, bads, free, limits, *demand))]:
                return min(found, key=size_of)
        return None

    def _adopt(self, factors: Mapping[str, float]) -> bool:
        """With the fewest digits under which the spec still passes its check."""
        spec = self._original.spec
        for digits in (2, 4, 12):
            sections: dict[str, dict[str, Any]] = {"base": {}, "shaping": {}}
            for role, name, term in spec.terms():
                is_changed = abs(math.log(factors.get(name, 1))) > (_TOO_SMALL if digits == 2 else 1e-9)
                weight = float(f"{_weights(spec)[name] * factors[name]:.{digits}g}") if is_changed else term.weight
                sections[role][name] = term.model_copy(update={"weight": weight})
            candidate = spec.model_copy(update={role: FrozenDict(terms) for role, terms in sections.items()})
            errors = api.own_findings(candidate).errors
            if not errors:
                self.present = api.checked(candidate)
                return True
        self.in_the_way = [str(finding.place) for finding in errors]
        self.reason = f"the weights that would do fail the check: {errors[0].message}"
        return False

    def _explain(self, goods: list[Earnings], bads: list[Earnings]) -> None:
        everything = _free_terms(self._original.spec, ())
        if factors := self._least(goods, bads, self._free, Limits()):
            moved = [name for name, factor in factors.items() if abs(math.log(factor)) > _TOO_SMALL]
            causes = _limits(self._original, self._free)[1]
            self.in_the_way = [place for place, terms in causes.items() if set(terms) & set(moved)]
            weights = ", ".join(
                f"`{name}` at {_weights(self._original.spec)[name] * factors[name]:.2g}" for name in moved
            )
            self.reason = f"{weights} would do, but that would break {', '.join(self.in_the_way)}"
        elif self._free != everything and self._least(goods, bads, everything, Limits()):
            self.reason = "the free terms alone cannot do it, though other weights can"
        else:
            good = max(goods, key=lambda one: one.overall)
            unbeaten = [bad for bad in bads if not self._least([good], [bad], everything, Limits())] or bads
            gained = gains(max(unbeaten, key=lambda one: one.overall), good)
            self.blamed = max(gained, key=lambda name: gained[name])
            self.reason = (
                f"no weights can do it, since no term pays enough more for meeting the objective; the expression of "
                f"`{self.blamed}` must change, or a term for the objective be added"
            )


def _limits(reward: api.CheckedReward, free: Sequence[str]) -> tuple[Limits, dict[str, list[str]]]:
    """Also the terms that each claim, example and preference bears on, by its place."""
    spec, limits = reward.spec, Limits()
    causes: dict[str, list[str]] = {}
    prover = Prover(reward.resolved)
    for payment in reward.resolved.payments:
        if payment.term.range and payment.name in free:
            reached = -prover.highest(-payment.paid), prover.highest(payment.paid)
            limits.factors[payment.name] = _factors_within(reached, ends(payment.term.range))
            causes[f"{payment.role}.{payment.name}.range"] = [payment.name]
    returns = returns_by_term(reward.resolved)
    for name, example in spec.examples.items():
        expect = example.expect
        is_total = expect is not None and (expect.rewards is not None or expect.return_ is not None)
        pinned = [
            term for term, paid in returns[name].items() if paid and expect and (is_total or term in expect.terms)
        ]
        limits.factors |= dict.fromkeys(pinned, (1.0, 1.0))
        causes[f"examples.{name}"] = pinned
    for number, ranking in enumerate(spec.preferences):
        for better, worse in itertools.pairwise(ranking):
            gained = {term: paid - returns[worse][term] for term, paid in returns[better].items()}
            limits.rankings.append(gained)
            causes.setdefault(f"preferences.{number}", []).extend(term for term, gain in gained.items() if gain)
    return limits, causes


def _factors_within(reached: tuple[float, float], claimed: tuple[float, float]) -> tuple[float, float]:
    """Those that keep both ends of what a term pays inside its claimed range. 1 is always among them."""
    least, most = 0.0, math.inf
    for value in reached:
        if value and math.isfinite(value):
            low, high = sorted(limit / value for limit in claimed)
            least, most = max(least, low), min(most, high)
    return min(least, 1.0), max(most, 1.0)
