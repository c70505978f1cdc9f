"""Follow the weights and parameters that a curriculum changes in the managers' term configs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rewardkg.simulators.managers.paths import dt_factor
from rewardkg.spec.models import RewardSpec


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

    A weight moves by the factor that the manager's has, so that an edit to the spec is kept.
    """

    def __init__(self, env: Any, spec: RewardSpec) -> None:
        self._links: dict[str, _Link] = {}
        self._unlinked: list[tuple[Any, str, str, str]] = []
        terms = {**spec.base, **spec.shaping}
        opaque = {signal.from_ for signal in spec.environment.signals.values()}
        parameters = {**spec.environment.parameters, **spec.parameters}
        for manager, section in ((env.reward_manager, "rewards"), (env.termination_manager, "terminations")):
            for name in manager.active_terms:
                config = manager.get_term_cfg(name)
                first = _as_configured(env, section, name) or config
                if section == "rewards" and name in terms and isinstance(weight := terms[name].weight, float):
                    units = dt_factor(env) / (env.step_dt if terms[name].per == "second" else 1.0)
                    start = config.weight if config.weight * units == weight else first.weight
                    self._links[f"{name}.weight"] = _Link(
                        manager, name, None, start, weight / start if start else units
                    )
                for key, value in config.params.items():
                    own = parameters.get(f"{name}_{key}")
                    if own and isinstance(own.value, float) and isinstance(value, int | float):
                        self._links[f"{name}_{key}.value"] = _Link(manager, name, key, first.params.get(key, value))
                    elif name in terms and f'reward["{name}"]' not in opaque:
                        self._unlinked.append((manager, name, key, repr(value)))

    @property
    def live(self) -> list[str]:
        return list(self._links)

    def keep_only(self, names: list[str]) -> None:
        """The other values cannot be live, so a change in one can only be noticed."""
        for name in self._links.keys() - names:
            link = self._links.pop(name)
            self._unlinked.append((link.manager, link.term, str(link.key), repr(link.present())))

    def changes(self) -> Mapping[str, float]:
        """Since the last call."""
        changed = {}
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


def _as_configured(env: Any, section: str, name: str) -> Any:
    """The managers work on copies, so the environment's own config has the values from before any curriculum."""
    configs = getattr(env.cfg, section, None)
    return configs.get(name) if isinstance(configs, Mapping) else getattr(configs, name, None)
