"""The compiled reward: three pure methods, and on top of them `reset` and `step`, which keep the state."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.compiler.backend import BackendName, load_backend
from rewardkg.compiler.batch import Batch
from rewardkg.compiler.batches import Batches, Signals
from rewardkg.compiler.live import CheckSigns, LiveValues, live_settings, resolved_with
from rewardkg.compiler.lowering import LoweredReward, NonFinite
from rewardkg.compiler.results import RewardOutput, RewardState
from rewardkg.spec.overrides import Setting
from rewardkg.spec.resolved import Resolvable, spec_of
from rewardkg.spec.resolver import PROGRESS

Guard = bool | Literal["zero"]
_AT_RESET = "`prev` or a potential reads it at reset, and it has no `initial`"


def refuse_non_finite(terms: Mapping[str, Any]) -> None:
    for name, array in terms.items():
        values = array.tolist()
        if bad := [environment for environment, value in enumerate(values) if not math.isfinite(value)]:
            others = f", and not finite in {len(bad) - 1} more" if len(bad) > 1 else ""
            raise RewardError(f"term `{name}` is {values[bad[0]]} in environment {bad[0]}{others}")


class CompiledReward:
    """Scores batches of steps. Made by `rewardkg.compile`."""

    def __init__(
        self,
        reward: Resolvable,
        backend: BackendName,
        guard: Guard,
        metrics: bool,
        live: Iterable[str] = (),
        check_signs: CheckSigns | None = None,
    ) -> None:
        if isinstance(guard, str) and guard != "zero":
            raise RewardKGError(f'`guard` is True, False or "zero", not {guard!r}')
        live = [live] if isinstance(live, str) else list(live)
        spec = self.spec = spec_of(reward)
        self._recipe = spec, backend, guard, metrics, live, check_signs
        self._backend = load_backend(backend)
        self._zeroes = guard == "zero"
        self._raises = bool(guard) and not self._zeroes
        self._max_steps = spec.environment.max_steps

        non_finite: NonFinite = "keep"
        if self._zeroes:
            non_finite = "zero"
        elif guard and self._backend.traces:
            non_finite = "spoil"  # nothing can be raised from inside `jit`
        settings = live_settings(spec, live)
        resolved = resolved_with(reward, settings)
        self._live = LiveValues(resolved, settings, check_signs)
        self._lowered = LoweredReward(resolved, self._live, metrics, non_finite, self._backend.stacks_terms)
        self._batches = Batches(self._backend, self._lowered, self._live, spec.environment.signals)
        self.is_scheduled = PROGRESS in self._lowered.step.nodes
        self._traced_in: set[Setting] = set()  # live values that some traced function holds as constants
        self._state: RewardState | None = None

        layout = self._lowered.layout
        self.signals = tuple(layout.signals)
        """The signals that `step` reads."""
        self.reset_signals = tuple(name for name in layout.reset_signals if name not in layout.initial)
        """The signals that `reset` reads."""

    def initial_state(self, signals: Signals | None = None) -> RewardState:
        """The state at the start of an episode, in every environment.

        `signals` are those at reset, batch axis first. Raises RewardError if one of `reset_signals` is missing or
        has the wrong shape.
        """
        return self._started(signals, None)

    def apply(
        self,
        state: RewardState,
        signals: Signals,
        terminated: Any = None,
        truncated: Any = None,
        progress: Any = 1.0,
        values: Mapping[str, Any] | None = None,
    ) -> tuple[RewardState, RewardOutput]:
        """Score the step that led to these signals. Gives the next state and the output, and changes nothing.

        `terminated` and `truncated` are the simulator's flags. `progress`, from 0 to 1, drives schedules. `values`
        replaces live weights and parameters for this call. Raises RewardError for a missing signal, a wrong shape,
        or under the guard a term that is not finite.
        """
        batch, (carried, steps), arrays = self._batches.for_step(state, signals, terminated, truncated)
        at_limit = batch.never
        if self._max_steps is not None:
            steps = steps + 1
            at_limit = steps >= self._max_steps
        carried, output = self._run(batch, terminated, truncated, at_limit, progress, arrays, carried, values)
        return RewardState(carried, steps), output

    def restart(self, state: RewardState, signals: Signals | None, mask: Any) -> RewardState:
        """The state with new episodes started where the boolean `mask` is true. `signals` are the whole batch's."""
        mask = self._backend.asarray(mask)
        if mask.dtype != self._backend.boolean:
            raise RewardError(
                "`mask` must be boolean, with one entry for each environment; it is not a list of ids, "
                "which `reset` takes as `ids=`"
            )
        if isinstance(state, RewardState) and state.steps is None:
            return self._started(signals, mask)
        read = self._batches.take({} if signals is None else signals, self.reset_signals, _AT_RESET)
        batch, state = self._batches.for_restart(state, read)
        return batch.restart(state, read, mask)

    def reset(self, signals: Signals | None = None, mask: Any = None, *, ids: Any = None) -> None:
        """Start episodes: everywhere, where the boolean `mask` is true, or in the environments with these `ids`.

        `signals` are the whole batch's in each case.
        """
        if mask is not None and ids is not None:
            raise RewardError("`reset` takes `mask` or `ids`, not both")
        state = self._state or RewardState((), None)
        if ids is not None and state.steps is not None:
            mask = self._mask_of(ids, state)
        state = self.initial_state(signals) if mask is None else self.restart(state, signals, mask)
        self._state = self._backend.to_keep(state)

    def step(
        self, signals: Signals, terminated: Any = None, truncated: Any = None, progress: Any = 1.0
    ) -> RewardOutput:
        """Score one step, as `apply`, on the state that this object keeps. No gradient flows into earlier steps."""
        if self._state is None:
            raise RewardError("call `reset` before the first `step`")
        state, output = self.apply(self._state, signals, terminated, truncated, progress)
        self._state = self._backend.to_keep(state)
        return output

    def set(self, values: Mapping[str, Any]) -> None:
        """Change live weights and parameters, by name, from the next step on. Nothing is compiled again.

        Raises RewardKGError for a name that is not live, or that a function traced by JAX holds. Raises RewardError
        for a value that has the wrong shape, is not finite, or breaks a term's `sign`. Nothing is changed then.
        """
        if self._traced_in and (held := [name for name in values if self._live.setting(name) in self._traced_in]):
            raise RewardKGError(
                f"a function that JAX has already traced would keep the old value of `{held[0]}`; "
                "pass it to `apply` as `values=`, in every call"
            )
        self._live.set(values)
        self._batches.refresh_live_values()

    def score(
        self, before: Signals, after: Signals, terminated: Any = None, truncated: Any = None, progress: Any = 1.0
    ) -> RewardOutput:
        """Score transitions on their own, as for relabelling. No state is read or changed, and no step counted."""
        layout = self._lowered.layout
        if not layout.fits_one_transition:
            raise RewardError("`score` sees one transition, but this reward has memory or a nested `prev`; use `step`")
        now = self._batches.take(after, self.signals, "the reward reads it from `after`")
        names = [name for name in layout.reset_signals if name in before or name in self.reset_signals]
        earlier = self._batches.take(before, names, "the reward reads it from `before`")
        batch = self._batches.for_transitions(after, [*now.values(), *earlier.values()], [terminated, truncated])
        arrays = [batch.signal(name, now[name], node.shape) for name, node in layout.signals.items()]
        return self._run(batch, terminated, truncated, batch.never, progress, arrays, batch.start(earlier).carried)[1]

    def _run(
        self,
        batch: Batch,
        terminated: Any,
        truncated: Any,
        at_limit: Any,
        progress: Any,
        signals: list[Any],
        carried: tuple[Any, ...],
        values: Mapping[str, Any] | None = None,
    ) -> tuple[tuple[Any, ...], RewardOutput]:
        backend = self._backend
        results = batch.step(
            batch.size,
            batch.never if terminated is None else batch.flag("terminated", terminated),
            batch.never if truncated is None else batch.flag("truncated", truncated),
            at_limit,
            batch.progress(progress) if self.is_scheduled else batch.fully_trained,
            *signals,
            *carried,
            *(self._live.arrays_with(values, backend, batch.kind) if values else batch.live),
        )
        total, base, shaping, adjustment, terminated, truncated = results[:6]
        terms = batch.unpaid.copy()
        non_finite = batch.all_finite.copy() if self._zeroes else {}
        output = RewardOutput(total, base, shaping, adjustment, terminated, truncated, terms, {}, {}, {}, non_finite)
        for section, names, places in self._lowered.sections:
            getattr(output, section).update(zip(names, results[places]))  # noqa: B905 (a keyword doubles its cost)

        if backend.traces and backend.is_traced(total):
            self._traced_in.update(self._live.values.keys() - map(self._live.setting, values or ()))
        elif self._raises and not backend.all_finite(base, shaping):  # any term that is not finite makes one so
            refuse_non_finite(terms)
        return results[self._lowered.carried_results], output

    def _started(self, signals: Signals | None, mask: Any) -> RewardState:
        signals = {} if signals is None else signals
        read = self._batches.take(signals, self.reset_signals, _AT_RESET)
        batch = self._batches.for_start(signals, read, mask)
        return RewardState((), None) if batch is None else batch.start(read)

    def _mask_of(self, ids: Any, state: RewardState) -> Any:
        size = len(state.steps)
        try:
            return self._backend.mask_of(ids, state.steps)
        except (IndexError, TypeError, ValueError):
            raise RewardError(f"`ids` must be whole numbers below {size}, the number of environments") from None

    def __getstate__(self) -> dict[str, Any]:
        values = {str(setting): value for setting, value in self._live.values.items()}
        return {"recipe": self._recipe, "values": values, "state": self._state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        CompiledReward.__init__(self, *saved["recipe"])
        self.set(saved["values"])
        self._state = saved["state"]
