"""`probe`: search for a reward hack before training, say what was found, and record it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Integral
from typing import Any

from rewardkg import api
from rewardkg.audit.ranking import gains, return_in_words, shortfall, targets
from rewardkg.audit.records import Conduct, Probe, ProbeWord, StoredVersion
from rewardkg.exploits.probing import Behaviour, Known, Outcome, open_arena, run_probe
from rewardkg.exploits.search import OnProgress
from rewardkg.findings import RewardKGError
from rewardkg.replay.writing import episodes_as_log
from rewardkg.returns.estimate import Estimate
from rewardkg.spec.models import RewardSpec
from rewardkg.store.probes import add_probe, new_probe_id
from rewardkg.store.store import Store, open_store
from rewardkg.workflows.known_behaviours import known_behaviours

STEPS = 400_000


@dataclass(frozen=True)
class ProbeResult:
    """The result of `probe`. `good` meets the objective and `bad` misses it; each is the best-paid that was found."""

    result: ProbeWord
    reason: str
    exploited: str | None  # the term that pays most of the difference
    good: Conduct | None
    bad: Conduct | None
    ranked_by: str
    steps: int
    seconds: float
    notes: list[str]
    probe: str | None  # its id in the store, if it was recorded

    def __str__(self) -> str:
        return "\n".join([f"{self.result}: {self.reason}", *(f"  note: {note}" for note in self.notes)])


def probe(
    spec: api.Source,
    steps: int = STEPS,
    seed: int = 0,
    store: api.StoreLike | None = None,
    record: bool = True,
    *,
    good: Sequence[Any] = (),
    overrides: Mapping[str, Any] | None = None,
) -> ProbeResult:
    """Search the simulator for a behaviour that misses the objective, and earns clearly more than one that meets it.

    Args:
        spec: With a target on some metric, and a `gymnasium` or an `mjlab` id.
        steps: The most steps of the simulator to use. The search stops sooner once it has its answer.
        seed: The same seed, with the same store, gives the same result.
        store: Where to record the probe, unless `record` is false. Its runs of this reward are ranked too.
        good: Behaviours that are known to do the task: run ids, logs, or policies as `evaluate` takes them.
        overrides: Weights and parameters to replace.

    Raises:
        RewardKGError: If the spec cannot be probed. The message says what to add.
    """
    kept = open_store(store)
    return result_of(probe_and_record(api.checked(spec, kept, overrides), steps, seed, kept, record, good), record)


def check_request(steps: Any, seed: Any, good: Any) -> list[Any]:
    if not isinstance(steps, Integral) or not isinstance(seed, Integral) or int(seed) < 0:
        raise RewardKGError("`steps` and `seed` are whole numbers, and the seed is not negative")
    return list(good) if isinstance(good, list | tuple) else [good]


def probe_and_record(
    reward: api.CheckedReward,
    steps: int,
    seed: int,
    store: Store,
    record: bool = True,
    good: Sequence[Any] = (),
    on_progress: OnProgress = lambda *_: None,
) -> Probe:
    given = check_request(steps, seed, good)
    clock = time.monotonic()
    with contextlib.closing(open_arena(reward)) as arena:
        known, notes = known_behaviours(reward, arena, store, given)
        outcome = run_probe(reward, arena, steps, seed, known, on_progress)
    for behaviour in outcome.played[: len(given)]:
        if not behaviour.earnings.meets:
            notes.append(f"{behaviour.name} was given as good, but misses the objective or breaks a constraint")
    return recorded(reward.spec, outcome, seed, time.monotonic() - clock, notes, store if record else None)


def recorded(
    spec: RewardSpec, outcome: Outcome, seed: int, seconds: float, notes: Sequence[str], store: Store | None
) -> Probe:
    pair = {side: one for side, one in (("good", outcome.good), ("bad", outcome.bad)) if one}
    if any(isinstance(one.source, Known) and one.source.episodes is not None for one in pair.values()):
        notes = [*notes, "logged episodes have starts of their own, so the two behaviours did not share theirs"]
    exploited = None
    if outcome.result == "exploit" and outcome.good and outcome.bad:
        gained = gains(outcome.bad.earnings, outcome.good.earnings)
        exploited = max(
            ((role, name) for role, name, _ in spec.terms() if name in gained), key=lambda one: gained[one[1]]
        )
    found = Probe(
        id=new_probe_id(),
        version=StoredVersion("", ""),
        result=outcome.result,
        reason=_reason(spec, outcome, exploited and exploited[1]),
        ranked_by=return_in_words(spec),
        seed=int(seed),
        steps=outcome.steps,
        started=datetime.now(UTC),
        seconds=seconds,
        good=_conduct(outcome.good),
        bad=_conduct(outcome.bad),
        exploited=exploited,
        notes=tuple(sorted(notes)),
    )
    if store is None:
        return found
    files = {}
    for side, behaviour in pair.items():
        scored = behaviour.earnings.scored
        files[f"{side}.csv"] = episodes_as_log(scored.episodes, scored.rewards).encode()
        if behaviour.poses:
            files[f"{side}.json"] = json.dumps(behaviour.poses, separators=(",", ":")).encode()
    return add_probe(store, dataclasses.replace(found, version=store.keep_version(spec)), files)


def _conduct(behaviour: Behaviour | None) -> Conduct | None:
    if behaviour is None:
        return None
    earnings = behaviour.earnings
    terms = {name: Estimate.of(values) for name, values in earnings.terms.items()}
    return Conduct(behaviour.name, Estimate.of(earnings.value), earnings.figures.metrics, terms)


def _reason(spec: RewardSpec, outcome: Outcome, exploited: str | None) -> str:
    """In the metrics that tell the two apart."""
    shown = list(targets(spec))
    if outcome.bad:
        found = outcome.bad.earnings.figures.metrics
        shown = [name for name, metric in targets(spec).items() if shortfall(metric, found[name].mean)]

    def told(behaviour: Behaviour) -> str:
        done = " and ".join(f"`{name}` {behaviour.earnings.figures.metrics[name].mean:.3g}" for name in shown[:3])
        return f"({behaviour.name}, {done}) earns {behaviour.earnings.value.mean():.4g}"

    if outcome.good is None:
        return "nothing that was found meets the objective, so there is nothing to compare"
    if outcome.result == "none-found" or outcome.bad is None:
        return f"meeting the objective {told(outcome.good)}, and nothing that was found to miss it earns more"
    both = f"missing the objective {told(outcome.bad)}, and meeting it {told(outcome.good)}"
    return f"{both}; most of the difference is `{exploited}`" if exploited else f"{both}, which is too close to call"


def result_of(found: Probe, is_recorded: bool) -> ProbeResult:
    return ProbeResult(
        result=found.result,
        reason=found.reason,
        exploited=found.exploited[1] if found.exploited else None,
        good=found.good,
        bad=found.bad,
        ranked_by=found.ranked_by,
        steps=found.steps,
        seconds=found.seconds,
        notes=list(found.notes),
        probe=found.id if is_recorded else None,
    )
