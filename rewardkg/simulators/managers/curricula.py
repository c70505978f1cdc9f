"""Follow the weights and parameters that a curriculum changes in the managers' term configs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rewardkg.common.findings import InvalidReward, Place, error
from rewardkg.simulators.managers.paths import dt_factor
from rewardkg.simulators.managers.stages import (
    as_configured,
    curricula_of,
    first_weight,
    staged_weights,
    stages_in,
    weight_after,
)
from rewardkg.spec import import_record
from rewardkg.spec.entries import token
from rewardkg.spec.environment import Schedule
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.validators.staleness import RULE as STALE


@dataclass
class _Link:
    manager: Any
    term: str
    key: str | None  # of a parameter; None for the weight
    last: float  # as the config had it when it was last looked at
    factor: float = 1.0  # from the config's value to the spec's

    def present(self) -> Any:
        config = self.manager.get_term_cfg(self.term)
        return config.weight if self.key is None else config.params[self.key]


class Curricula:
    """A term follows the manager's of the same name, and a parameter named TERM_KEY follows that term's `KEY`.

    A weight moves by the factor that the manager's has, so that an edit to the spec is kept. One whose schedule
    has `steps` follows that.
    """

    def __init__(self, env: Any, spec: RewardSpec) -> None:
        self._links: dict[str, _Link] = {}
        self._unlinked: list[tuple[Any, str, str, str]] = []
        terms, staged = {**spec.base, **spec.shaping}, staged_weights(env)
        self._env = env
        self.schedules = {
            name: term.weight for name, term in terms.items() if isinstance(term.weight, Schedule) and term.weight.steps
        }
        self._scheduled: dict[str, float] = {}  # what has been reached, and not yet been taken by `changes`
        self._reached: dict[str, float] = {}
        self.advance({name: _clock_of(env, name, staged.get(name)) for name in self.schedules})
        opaque = {signal.from_ for signal in spec.environment.signals.values()}
        parameters = {**spec.environment.parameters, **spec.parameters}
        for manager, section in ((env.reward_manager, "rewards"), (env.termination_manager, "terminations")):
            for name in manager.active_terms:
                config = manager.get_term_cfg(name)
                first = as_configured(env, section, name) or config
                if section == "rewards" and name in terms and isinstance(weight := terms[name].weight, float):
                    units = dt_factor(env) / (env.step_dt if terms[name].per == "second" else 1.0)
                    own = staged[name]
                    stages = (
                        [one for _, one in sorted(own.schedule.items())]
                        if isinstance(own, Schedule)
                        else [first.weight]
                    )
                    start = next((one for one in (config.weight, *stages) if one * units == weight), stages[0])
                    factor = weight / start if start else units
                    self._links[f"{name}.weight"] = _Link(manager, name, None, start, factor)
                for key, value in config.params.items():
                    parameter = parameters.get(f"{name}_{key}")
                    if parameter and isinstance(parameter.value, float) and isinstance(value, int | float):
                        self._links[f"{name}_{key}.value"] = _Link(manager, name, key, first.params.get(key, value))
                    elif name in terms and f'reward["{name}"]' not in opaque:
                        self._unlinked.append((manager, name, key, repr(value)))

    @property
    def live(self) -> list[str]:
        return [*self._links, *(f"{name}.weight" for name in self.schedules)]

    def advance(self, clocks: Mapping[str, int] | None = None) -> None:
        """The schedules that count steps move on when an episode ends, as the task's own curricula do."""
        clocks = clocks or dict.fromkeys(self.schedules, self._env.common_step_counter)
        reached = {f"{name}.weight": weight_after(clocks[name], one) for name, one in self.schedules.items()}
        self._scheduled |= dict(reached.items() - self._reached.items())
        self._reached = reached

    def keep_only(self, names: list[str]) -> None:
        """The other values cannot be live, so a change in one can only be noticed."""
        for name in self._links.keys() - names:
            link = self._links.pop(name)
            self._unlinked.append((link.manager, link.term, str(link.key), repr(link.present())))

    def changes(self) -> Mapping[str, float]:
        """Since the last call."""
        changed, self._scheduled = self._scheduled, {}
        for name, link in self._links.items():
            if (present := link.present()) != link.last:
                link.last = present
                changed[name] = float(present) * link.factor
        return changed

    def not_followed(self) -> Iterator[str]:
        for entry in list(self._unlinked):
            manager, term, key, before = entry
            if repr(manager.get_term_cfg(term).params.get(key)) != before:
                self._unlinked.remove(entry)
                yield f"`{key}` of the term `{term}` has changed, and the spec does not follow it"


def _clock_of(env: Any, term: str, staged: float | Schedule | None) -> int:
    """The step that the task's own curriculum stands at. It lags behind the counter until an episode ends."""
    now: int = env.common_step_counter
    if not isinstance(staged, Schedule) or not staged.steps:
        return now
    starts = [now, *sorted((round(at * staged.steps) for at in staged.schedule), reverse=True)]
    present = env.reward_manager.get_term_cfg(term).weight
    return next((step for step in starts if step <= now and weight_after(step, staged) == present), now)


def refuse_other_weights(env: Any, spec: RewardSpec) -> None:
    """A script or a command line may have changed the config, which reading the task's files cannot show."""
    holder = sources_of(spec).of_the_import()
    if not holder or not holder.imported or not holder.reward or spec.allow.get(STALE, "").strip():
        return
    then = {name: keys.get("weight") for (section, name), keys in holder.imported.wrote.items() if section == "terms"}
    now = {
        name: token("weight", one if isinstance(one, float) else one.model_dump(exclude_defaults=True))
        for name, one in staged_weights(env).items()
    }
    has_others = not all(map(stages_in, curricula_of(env).values()))
    # Some other curriculum may have moved a weight since the environment was made.
    moved = {name for name in now if has_others and token("weight", first_weight(env, name)) == then.get(name)}
    if others := [f"`{name}`" for name in {**then, **now} if then.get(name) != now.get(name) and name not in moved]:
        message = f"this environment's terms or weights are not those that the spec was read from: {', '.join(others)}"
        help = f"call rewardkg.sync(spec, env); if the spec is now the source, `allow` {STALE}, with a reason"
        raise InvalidReward([holder.locate(error(STALE, message, Place((import_record.KEY,), on_key=True), help))])
