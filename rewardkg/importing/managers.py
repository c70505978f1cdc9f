"""The reward and termination managers of an environment, as a spec."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from rewardkg.common.findings import RewardKGError
from rewardkg.importing import formulas
from rewardkg.importing.formulas import CONSTANT, Formula, Leaf, Untraceable, reading
from rewardkg.importing.tracing.arrays import as_numpy, rows_agree
from rewardkg.importing.tracing.subjects import Slot, Subject
from rewardkg.importing.tracing.terms import TracedTerm, traced_terms
from rewardkg.importing.tracing.tracer import ONLY, Tracer
from rewardkg.importing.watched_env import EnvironmentSource
from rewardkg.importing.writer import SpecWriter, skeleton
from rewardkg.simulators.managers.paths import simulator_of, written
from rewardkg.spec.authors import default_author
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import Key
from rewardkg.spec.sources import Sources

_USUAL_GAMMA = 0.99


@dataclass
class Imported:
    spec: RewardSpec
    opaque: dict[str, str] = field(default_factory=dict)  # each term that has no formula, and why
    notes: list[str] = field(default_factory=list)


def import_managers(
    env: Any,
    name: str,
    gamma: float | None,
    simulator: Mapping[str, Any] | None = None,
    distrusted: Mapping[str, str] | None = None,
) -> Imported:
    """`simulator` holds the environment's keys that name it. `distrusted` terms are made opaque, for these causes."""
    env = simulator_of(env)
    if env.num_envs < 2:
        raise RewardKGError("importing needs two environments or more, to tell the batch axis from the others")
    importer = _Importer(env)
    with torch.no_grad():
        terms = importer.terms(distrusted or {})
        endings = importer.endings()
    result = SpecWriter(importer.source.variables).written(terms, importer.updates, endings)
    if gamma is None:
        gamma = _USUAL_GAMMA
        importer.notes.append(f"no agent config was found, so gamma is {gamma}; set it to the one that you train with")

    data = skeleton(name, default_author(), gamma) | result.sections
    data["provenance"]["source"] = f"Imported from {name}"
    data["environment"] |= {**(simulator or {}), "dt": float(f"{env.step_dt:.12g}"), **_time_limit(env)}
    data["environment"]["endings"] = {
        ending: {"when": when, "outcome": _outcome(ending)} for ending, when in result.endings.items()
    }
    data["base"] = {}
    for term, text in result.expressions.items():
        data["base"][term] = {
            "expr": text,
            "weight": env.reward_manager.get_term_cfg(term).weight,
            "per": "second" if getattr(env.reward_manager, "_scale_by_dt", True) else "step",
            "description": importer.descriptions.get(term),
        }
    return Imported(validate(RewardSpec, data, Sources()), importer.opaque, importer.notes)


def _termination_configs(env: Any) -> dict[str, Any]:
    manager = env.termination_manager
    return {name: manager.get_term_cfg(name) for name in manager.active_terms}


def _time_limit(env: Any) -> dict[str, Any]:
    has_limit = any(config.time_out for config in _termination_configs(env).values())
    if not has_limit or env.max_episode_length > 10**7:  # as in a config for playing
        return {}
    return {"max_steps": env.max_episode_length, "time_limit": "terminate" if env.cfg.is_finite_horizon else "truncate"}


def _outcome(ending: str) -> str:
    """The managers do not say, so this goes by the name."""
    return "success" if any(word in ending for word in ("success", "reached", "achieved")) else "failure"


class _Importer:
    def __init__(self, env: Any) -> None:
        self._env = env
        self.source = EnvironmentSource(env.num_envs, env=env)
        self.updates: dict[Leaf, Formula] = {}
        self.opaque: dict[str, str] = {}
        self.descriptions: dict[str, str] = {}
        self.notes: list[str] = []

    def terms(self, distrusted: Mapping[str, str]) -> dict[str, Formula]:
        found = {}
        for name in self._env.reward_manager.active_terms:
            config = self._env.reward_manager.get_term_cfg(name)
            kept: list[str] = []
            term = TracedTerm(cause=distrusted[name]) if name in distrusted else self._traced(name, config, kept)
            if term.formula is None:
                self.opaque[name] = str(term.cause)
                self.descriptions[name] = f"Opaque, because {term.cause}."
                keys = {"from": f'reward["{name}"]', "kind": "reward"}
                found[name] = reading(Leaf("signal", [name, f"{name}_value"], (), keys=keys))
                continue
            found[name] = term.formula
            self.updates |= term.updates
            if kept:
                self.descriptions[name] = (
                    f"The original keeps {' and '.join(kept)} across a reset. Memory starts afresh."
                )
                self.notes.append(
                    f"`{name}` keeps {' and '.join(kept)} from one episode into the next, which may be a fault there; "
                    "the spec starts each episode afresh, so the two can differ early in an episode"
                )
        return found

    def endings(self) -> dict[str, Formula]:
        """One that has no formula, or needs memory, reads the manager's own answer."""
        found = {}
        for name, config in _termination_configs(self._env).items():
            if config.time_out:
                continue
            term = self._traced(name, config, [])
            reads_manager = term.formula and any(
                "termination_manager" in one.keys.get("from", "") for one in formulas.leaves([term.formula])
            )
            if term.formula is None or term.updates or reads_manager:
                keys = {"from": written(("termination_manager", Key(name))), "range": (0, 1)}
                found[name] = reading(Leaf("signal", [f"{name}_fired"], (), keys=keys))
            else:
                found[name] = term.formula
        if found:
            outcomes = ", ".join(f"`{name}` as a {_outcome(name)}" for name in found)
            self.notes.append(f"the endings were marked by their names: {outcomes}")
        return found

    def _traced(self, name: str, config: Any, kept: list[str]) -> TracedTerm:
        """`kept` gains the names of the state that a reset does not clear."""

        def find_start(tracer: Tracer, slot: Slot, memory: Leaf) -> None:
            after_reset = self._after_reset(tracer, config.func).get(slot)
            if after_reset is None:
                memory.value = self._when_new(config, slot)
                kept.extend({f"`{slot[-1]}`"} - {*kept})
            elif isinstance(after_reset, Formula) and after_reset.operator == CONSTANT:
                memory.value = after_reset.detail
            else:
                raise Untraceable(f"its `reset` sets `{slot[-1]}` to something other than a constant")

        subject = Subject(config.func, config.params, (self._env,))
        return traced_terms(subject, self.source, [ONLY], f"{name}_", find_start)[ONLY]

    def _after_reset(self, tracer: Tracer, term: Any) -> Mapping[Slot, Any]:
        if not inspect.ismethod(getattr(term, "reset", None)):
            return {}
        everyone = torch.arange(self._env.num_envs, device=self._env.device)
        return tracer.effect_of(Subject(term.reset, {"env_ids": everyone}))

    def _when_new(self, config: Any, slot: Slot) -> Any:
        try:
            value = type(config.func)(cfg=config, env=self._env)
            for step in slot[1:]:
                value = value[step] if isinstance(value, dict | list | tuple) else getattr(value, step)
        except (TypeError, AttributeError, LookupError):
            raise Untraceable(f"the first value of `{slot[-1]}` is unknown") from None
        return formulas.as_typed(as_numpy(value)[0]) if rows_agree(as_numpy(value)) else None
