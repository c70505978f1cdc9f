"""`TrainingMonitor`: watch any trainer's steps, raise alarms, and steer the weights."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError, TrainingStopped
from rewardkg.common.ranks import Ranks
from rewardkg.compiler.results import RewardOutput
from rewardkg.evaluation.evaluate import check_whole
from rewardkg.expr.nodes import Array
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.environment import Schedule
from rewardkg.spec.resolver import PROGRESS
from rewardkg.store.store import open_store
from rewardkg.training.steering.goals import Play
from rewardkg.training.steering.pilot import Pilot
from rewardkg.training.watching.alarms import Trends
from rewardkg.training.watching.blocks import Block, Collector, Columns
from rewardkg.training.watching.figures import StepFigures
from rewardkg.training.watching.periods import EpisodeTally, OpenPeriod, Period
from rewardkg.training.watching.spikes import Spikes
from rewardkg.verdicts.training_records import Alarm, Watched

CURVE_POINTS = 400  # at most
_PERIODS, _MOST_PERIODS = 50, 200  # in a training, where its episodes allow so many
_MOST_FOLLOWED = 1024  # environments whose episodes are followed; a spike is looked for in all
_STEPS_BETWEEN_AGREEMENTS = 64


class TrainingMonitor:
    """Watches a training in any loop: it gives figures to log, raises alarms, and can steer the weights.

    Args:
        spec: The reward that is paid. Compile it with `metrics=True`, and under steering with `live=monitor.weights`.
        total_steps: Of the whole training, over all environments and processes. Steering needs it.
        steer: Move the weights where a target has stalled. Give `weights` to `reward.set` after each update.
        free: The terms that steering may move; by default, all that are not `fixed`.
        stop_on_alarm: Raise TrainingStopped from `update` at the first alarm.
        store: Under which the signals before a spike are written.
        save_spikes: Whether to write them.
        verbose: Print each alarm and each move once, to standard error.

    Attributes:
        alarms: Those raised so far, each with its `rule`, `step` and `term`.
        weights: Under steering, what each steered term's weight is to be. Otherwise empty.
        steps: How many have been seen, over all environments.
        play: Set it to a function that gives `rewardkg.evaluate`'s result for the policy as it now is. Steering then
            judges the targets without exploration noise.
    """

    def __init__(
        self,
        spec: api.Source,
        total_steps: int | None = None,
        steer: bool = False,
        *,
        free: Sequence[str] = (),
        stop_on_alarm: bool = False,
        store: api.StoreLike | None = None,
        save_spikes: bool = True,
        verbose: bool = True,
    ) -> None:
        if total_steps is not None:
            check_whole("total_steps", total_steps, 1, 2**63 - 1)
        if free and not steer:
            raise RewardKGError("`free` names the terms that steering may move, so it goes with `steer`")
        resolved = api.checked(spec, store).resolved
        self.spec, self.total_steps = resolved.spec, total_steps
        self.longest_period = math.inf
        self.progress: float | None = None  # where schedules stand, if not at steps / total_steps
        self.play: Play | None = None
        self.steers_by_itself = True  # else its owner calls `steer` where the policy can be played
        self._stop_on_alarm, self._verbose = stop_on_alarm, verbose
        self._columns = Columns(self.spec)
        self._collector, self._figures = Collector(self._columns), StepFigures(self._columns)
        self._trends, self._ranks = Trends(resolved), Ranks()
        self._record = Watched(secrets.token_hex(6))
        self._fingerprint = meaning_of(resolved).fingerprint
        self._spikes = Spikes(resolved, self._columns, open_store(store) if save_spikes else None, self._record.id)
        self.pilot = Pilot(resolved, self._trends, free, self._say) if steer else None
        self.weights: dict[str, float] = self.pilot.weights if self.pilot else {}
        self._factors = np.ones(len(self._columns.terms))
        self._varying = {one.name for one in resolved.payments if PROGRESS in resolved.inputs([one.paid])}
        self._set_elsewhere: dict[str, float] = {}
        self._periods: list[Period] = []
        self._since = 0  # the step at which this policy was started
        self._tally: EpisodeTally | None = None
        self._are_fresh = False
        self._unlogged, self._unplotted, self._unclosed = (self._figures.nothing for _ in range(3))
        self._logged: dict[str, float] = {}
        self._updates = self._alarms_acted_on = 0
        self._is_due = False  # whether steering has a new period to look at

    @property
    def alarms(self) -> list[Alarm]:
        return self._record.alarms

    @property
    def steps(self) -> int:
        return self._record.steps

    def update(
        self,
        out: RewardOutput,
        actions: Any = None,
        signals: Mapping[str, Any] | None = None,
        idle: Array | None = None,
    ) -> None:
        """Take in one step of a batch, from any back end. It never waits for a device, unless steering moves.

        Args:
            out: What `reward.step` gave.
            actions: As the policy chose them, noise included. `exploration-collapsed` needs them.
            signals: What `reward.step` was given. With them, `term-spike` keeps the steps before a spike.
            idle: A NumPy mask of the environments for which this step was only a reset, and whose `out` is zeros.

        Raises:
            TrainingStopped: Under `stop_on_alarm`.
        """
        if not self._updates:
            if self.pilot and not self.total_steps:
                raise RewardKGError("steering needs `total_steps`, to know how long to wait for a target")
            self._ranks = Ranks()  # a trainer may join its group only after the monitor was made
        self._updates += 1
        if self._collector.add(out, actions, signals, idle):
            self._take_all(self._collector.arrived())
        has_news = self._is_due or len(self.alarms) > self._alarms_acted_on
        if has_news if self._ranks.count == 1 else self._updates % _STEPS_BETWEEN_AGREEMENTS == 0:
            self.act()

    def scalars(self) -> dict[str, float]:
        """Give the figures for a logger: each step's since the last call, each episode's, and the weights."""
        self._collector.send()
        self._take_all(self._collector.arrived())
        if self._unlogged.any():
            self._logged, self._unlogged = dict(self._figures.means(self._unlogged)), self._figures.nothing
        return self._with_the_rest(self._logged)

    def state_dict(self) -> dict[str, Any]:
        """Give all that a resumed run needs, as plain data to save beside the trainer's checkpoint."""
        return {
            "fingerprint": self._fingerprint,
            "record": self.record().as_data(),
            "periods": [vars(one).copy() for one in self._periods],
            "since": self._since,
            "progress": self.progress,
            "peaks": self._spikes.peaks.tolist(),
            "varying": sorted(self._varying),
            "steering": self.pilot.state_dict() if self.pilot else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state_dict`. Under steering, give `weights` to `reward.set` before the first step.

        Raises:
            RewardKGError: If the state is of another reward, or of a run that was steered otherwise.
        """
        if not self.fits(state):
            raise RewardKGError("this state is of a training under another reward, or other weights")
        if state["steering"] and not self.pilot:
            raise RewardKGError("this training was steered, and must go on with its weights; pass steer=True")
        self._record = Watched.from_data(state["record"])
        self._periods, self._since = [Period(**one) for one in state["periods"]], state["since"]
        self._spikes.peaks, self._varying = np.array(state["peaks"]), set(state["varying"])
        self._alarms_acted_on, self.progress = len(self.alarms), state["progress"]
        if self.pilot and state["steering"]:
            self.pilot.load_state_dict(state["steering"])
            self._pay(self.pilot.weights)
        self.start_episodes(are_fresh=False)

    def fits(self, state: Mapping[str, Any]) -> bool:
        return bool(state.get("fingerprint") == self._fingerprint)

    def start_episodes(self, are_fresh: bool) -> None:
        """Forget the episodes under way. Unless the next ones `are_fresh`, each environment's first is left out."""
        self.flush()
        self._tally, self._are_fresh = None, are_fresh

    def start_policy(self) -> None:
        """A new policy has no history."""
        self.start_episodes(are_fresh=True)
        self._periods, self._since = [], self.steps

    def skip_to(self, steps: int) -> None:
        """Move the count of steps on, for a trainer that has come further than the monitor saw."""
        if not self.steps:
            self._since = steps
        self._record.steps = max(self.steps, steps)

    def weights_were_set(self, weights: Mapping[str, float], terms: Iterable[str]) -> None:
        """Note weights that were set by a curriculum, which has changed these `terms`.

        Their rise or fall then says nothing of the policy.
        """
        self._set_elsewhere |= weights
        for term in terms:
            self._varying.add(term)
            self._spikes.relearn(term)

    def flush(self) -> None:
        """Take in every step so far, waiting for a device if need be."""
        self._collector.send()
        self._take_all(self._collector.arrived(waits=True))

    def record(self) -> Watched:
        """What has been seen, for the run's record."""
        notes = [
            f"the metric `{name}` was not a finite number on {count:,} steps of training, which its figures leave out"
            for name, count in self._figures.not_finite.items()
        ]
        curve = self._record.curve
        if self._unplotted.any():
            curve = [*curve, self._point()]
        steered = self.pilot.record(self._periods) if self.pilot else None
        return dataclasses.replace(self._record, curve=curve, notes=notes or self._record.notes, steered=steered)

    def take_in(self, block: Block) -> None:
        """Take in several steps that are on the host. Call `act` afterwards."""
        steps, _, environments = block.values.shape
        self._record.steps += steps * environments * self._ranks.count
        self._raise(self._spikes.in_block(block, self._factors, self.steps))
        stride = math.ceil(environments / _MOST_FOLLOWED)
        if stride > 1:
            acted, idle = (None if one is None else one[:, ::stride] for one in (block.actions, block.is_idle))
            block = Block(block.values[..., ::stride], acted, None, idle)
        known = set(self._figures.not_finite)
        sums = self._figures.sums(block)
        for name in self._figures.not_finite.keys() - known:
            self._say(f"the metric `{name}` is not a finite number near step {self.steps:,}; training goes on")
        for total in (self._unlogged, self._unplotted, self._unclosed):
            total += sums
        self._follow_episodes(block)
        self._plot()

    def act(self) -> None:
        """Steer, and stop, as what was taken in calls for. Several processes do so at the same step."""
        if self.steers_by_itself:
            self.steer()
        new, self._alarms_acted_on = self.alarms[self._alarms_acted_on :], len(self.alarms)
        if self._stop_on_alarm and (alarm := self._ranks.from_leader(next(iter(new), None))):
            raise TrainingStopped(f"training was stopped by {alarm}")

    def steer(self) -> None:
        if not self.pilot:
            return
        if self._is_due and self._ranks.leads and self.total_steps:
            self.pilot.consider(self._periods, self._since, self.total_steps, self._varying, self.play)
        self._is_due = False
        if (weights := self._ranks.from_leader(self.pilot.weights)) != self.weights:
            self.flush()  # what was paid under the old weights
            self._pay(weights)

    def steer_at_the_end(self) -> bool:
        """Look at the finished policy, and say whether a trainer's spare steps may help."""
        assert self.pilot and self.play and self.total_steps
        may_help = self.pilot.answer_the_end(self.play(), self._periods, self.total_steps)
        self.steer()
        return may_help

    def _pay(self, weights: dict[str, float]) -> None:
        assert self.pilot
        self.weights = weights
        self._factors = np.array(self.pilot.factors_of(weights, self._columns.terms))

    def _take_all(self, blocks: Iterator[Block]) -> None:
        for block in blocks:
            self.take_in(block)

    def _follow_episodes(self, block: Block) -> None:
        values = block.values
        if self._tally is None:
            self._tally = EpisodeTally(self.spec, self._columns, values.shape[2], self._are_fresh)
            self._open = OpenPeriod(self._tally.names, values.shape[2])
        if self.pilot:  # episodes are compared under the spec's own weights
            values = values.copy()
            values[:, self._columns.of_terms] /= self._factors[:, None]
        self._open.add(*self._tally.add(values, block.is_idle))
        begun = self._periods[-1].end if self._periods else self._since
        shortest = min((self.total_steps or self.steps - self._since) / _PERIODS, self.longest_period)
        if self.steps - begun >= shortest and self._open.is_fair:
            self._close_period(self._tally.names, values.shape[2])

    def _close_period(self, names: list[str], environments: int) -> None:
        spread = dict(self._figures.means(self._unclosed)).get("actions/spread", math.nan)
        self._periods.append(self._open.closed(self.steps, spread))
        if len(self._periods) > _MOST_PERIODS:
            del self._periods[1:-1:2]
        if self.pilot:
            self.pilot.evidence.add(self._open.samples)
            self._is_due = True
        else:
            self._raise(self._trends.alarms(self._periods, self._since, self.total_steps, self._varying))
        self._spikes.close_period()
        self._open, self._unclosed = OpenPeriod(names, environments), self._figures.nothing

    def _raise(self, alarms: Iterable[Alarm]) -> None:
        for alarm in alarms:
            earlier = (one for one in self.alarms if one.rule == alarm.rule)
            if not any(one.term == alarm.term or one.rule != "term-spike" for one in earlier):
                self.alarms.append(alarm)
                self._say(str(alarm), alarm.rule == "term-spike")

    def _say(self, text: str, is_of_this_process: bool = False) -> None:
        if self._verbose and (self._ranks.leads or is_of_this_process):
            with contextlib.suppress(OSError):  # a closed pipe must not stop the training
                print(f"rewardkg: {text}", file=sys.stderr, flush=True)

    def _plot(self) -> None:
        curve = self._record.curve
        if self.steps - (curve[-1]["steps"] if curve else 0) >= max(self.total_steps or 0, self.steps) / CURVE_POINTS:
            curve.append(self._point())
            self._unplotted = self._figures.nothing
            if len(curve) >= CURVE_POINTS:
                del curve[1:-1:2]

    def _point(self) -> dict[str, float]:
        return {"steps": self.steps, **self._with_the_rest(dict(self._figures.means(self._unplotted)))}

    def _with_the_rest(self, of_steps: Mapping[str, float]) -> dict[str, float]:
        figures = dict(of_steps)
        for name, value in self._tally.latest_means().items() if self._tally else ():
            if name in ("steps", "paid") or name.startswith("metrics/"):
                figures[f"episode/{name}"] = value
        progress = self.steps / self.total_steps if self.progress is None and self.total_steps else self.progress
        for _, name, term in self.spec.terms():
            own = term.weight if not isinstance(term.weight, Schedule) else math.nan
            if isinstance(term.weight, Schedule) and progress is not None:
                own = term.weight.at(progress)
            figures[f"weights/{name}"] = self.weights.get(name, self._set_elsewhere.get(name, own))
        return {name: value for name, value in figures.items() if math.isfinite(value)}
