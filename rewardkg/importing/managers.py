"""The reward and termination managers of an environment, as a spec."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch

from rewardkg.common.findings import RewardKGError
from rewardkg.importing import formulas, terms
from rewardkg.importing.arrays.libraries import as_numpy, rows_agree
from rewardkg.importing.assembly import Import, Proposal, assembled, spots_of
from rewardkg.importing.curricula import unreadable_curricula
from rewardkg.importing.endings import outcome_of
from rewardkg.importing.formulas import CONSTANT, Formula, Leaf, Untraceable, reading
from rewardkg.importing.interpreter.effects import effects_of
from rewardkg.importing.slots import ABSENT, Root, Slot, fetch
from rewardkg.importing.syncing.record import CodeRead, code_hash, recorded
from rewardkg.importing.terms import Reward, Term
from rewardkg.importing.tracing.results import Results, traced
from rewardkg.importing.tracing.subjects import Subject
from rewardkg.importing.tracing.tracer import Tracer
from rewardkg.importing.watched_env import EnvironmentSource
from rewardkg.importing.writer import USUAL_GAMMA
from rewardkg.simulators.managers.paths import simulator_of, written
from rewardkg.simulators.managers.stages import curricula_of, first_weight, staged_weights
from rewardkg.simulators.managers.task_metrics import measures_of
from rewardkg.source.loaded import parts_of_simulator
from rewardkg.spec.origins import Key


def import_managers(
    env: Any,
    name: str,
    gamma: float | None,
    simulator: Mapping[str, Any] | None = None,
    knows_gamma: bool = False,
    distrusted: Mapping[str, str] | None = None,
) -> Import:
    """Read a reward manager's terms as a spec.

    `simulator` holds the environment's keys that name it. `distrusted` terms are made opaque, for these causes.
    """
    env = simulator_of(env)
    if env.num_envs < 2:
        raise RewardKGError("importing needs two environments or more, to tell the batch axis from the others")
    importer, unreadable = _Importer(env), unreadable_curricula(env)
    with torch.no_grad():
        reward = importer.reward(unreadable | dict(distrusted or {}))
        endings = importer.endings()
        metrics = importer.metrics(endings)
    if gamma is None:
        gamma = USUAL_GAMMA
        importer.notes.append(f"no agent config was found, so gamma is {gamma}; set it to the one that you train with")

    data = assembled(
        name, gamma, reward, importer.source.names, importer.source.pinned, importer.updates, endings, metrics=metrics
    )
    data["environment"] |= {**(simulator or {}), "dt": float(f"{env.step_dt:.12g}"), **_time_limit(env)}
    for ending, keys in data["environment"]["endings"].items():
        keys["outcome"] = _outcome(ending)
    weights = staged_weights(env) | {term: first_weight(env, term) for term in unreadable}
    for term, keys in data["base"].items():
        keys["per"] = "second" if getattr(env.reward_manager, "_scale_by_dt", True) else "step"
        keys["description"] = keys["description"] or importer.descriptions.get(term)
        keys["weight"] = weights[term]
    names, parts = importer.source.names, parts_of_simulator(env)
    parts += [config.func for config in curricula_of(env).values() if config.func]
    read = CodeRead(parts, names.functions, spots_of(reward, endings, data, names), importer.hashes, knows_gamma)
    return Import(recorded(data, read), reward.opaque, importer.notes)


def _termination_configs(env: Any) -> dict[str, Any]:
    manager = env.termination_manager
    return {name: manager.get_term_cfg(name) for name in manager.active_terms}


def _time_limit(env: Any) -> dict[str, Any]:
    has_limit = any(config.time_out for config in _termination_configs(env).values())
    if not has_limit or env.max_episode_length > 10**7:  # as in a config for playing
        return {}
    return {"max_steps": env.max_episode_length, "time_limit": "terminate" if env.cfg.is_finite_horizon else "truncate"}


def _as_text(params: Mapping[str, Any]) -> str:
    """The same in every process, and on every device."""
    return re.sub(r" at 0x\w+|, device='[^']*'", "", repr(sorted(params.items())))


def _outcome(ending: str) -> str:
    """The managers do not say, so this goes by the name."""
    return outcome_of(ending) or "failure"


class _Importer:
    def __init__(self, env: Any) -> None:
        self._env = env
        self.source = EnvironmentSource(env.num_envs, env=env)
        self.updates: dict[Leaf, Formula] = {}
        self.descriptions: dict[str, str] = {}
        self.hashes: dict[str, str] = {}  # of the code behind each opaque term, by its signal's `from`
        self.notes: list[str] = []

    def reward(self, distrusted: Mapping[str, str]) -> Reward:
        found = Reward()
        for name in self._env.reward_manager.active_terms:
            config = self._env.reward_manager.get_term_cfg(name)
            kept: list[str] = []
            results = self._traced(name, config, kept)
            formula = terms.within_limits(results.formulas[()])
            if cause := distrusted.get(name) or formula.cause:
                formula, kept = terms.opaque_signal([name, f"{name}_value"], cause, f'reward["{name}"]'), []
                self.hashes[f'reward["{name}"]'] = code_hash(config.func, given=_as_text(config.params))
            found.terms[name] = Term(formula, spots=self.source.names.spots.get(results.formulas[()], ()))
            self.updates |= results.updates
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
            formula = terms.within_limits(self._traced(name, config, []).formulas[()])
            read = formulas.leaves([formula])
            if formula.cause or any(
                one.kind == "memory" or "termination_manager" in one.keys.get("from", "") for one in read
            ):
                keys = {"from": written(("termination_manager", Key(name))), "range": (0, 1)}
                found[name] = reading(Leaf("signal", [f"{name}_fired"], (), keys=keys))
            else:
                found[name] = formula
        if found:
            outcomes = ", ".join(f"`{name}` as a {_outcome(name)}" for name in found)
            self.notes.append(f"the endings were marked by their names: {outcomes}")
        return found

    def metrics(self, endings: Mapping[str, Formula]) -> dict[str, Proposal]:
        found = {name: Proposal(when, "last") for name, when in endings.items() if _outcome(name) == "success"}
        found = {f"{name}_rate": proposal for name, proposal in found.items()}
        for measure in measures_of(self._env):
            results = self._traced(measure.name, measure, [])
            formula = terms.within_limits(results.formulas[()])
            if formula.cause:
                self.notes.append(f"the task's metric `{measure.name}` is left out, because {formula.cause}")
            elif measure.name not in found:
                found[measure.name] = Proposal(formula, measure.over, measure.at_most)
                self.updates |= results.updates
        if found:
            listed = ", ".join(f"`{name}`" for name in found)
            self.notes.append(f"the task's own metrics are proposed as the objective's: {listed}; check their targets")
        return found

    def _traced(self, name: str, config: Any, kept: list[str]) -> Results:
        """`kept` gains the names of the state that a reset does not clear."""
        reset = getattr(config.func, "reset", None)
        everyone = torch.arange(self._env.num_envs, device=self._env.device)

        def find_start(slot: Slot, memory: Leaf) -> None:
            resetting = Subject(functools.partial(reset, env_ids=everyone), {}) if inspect.ismethod(reset) else None
            after_reset = Tracer(resetting, self.source).left_in(slot, memory.shape) if resetting else None
            if after_reset is None:
                memory.value = self._when_new(config, slot)
                kept.extend({f"`{slot[-1]}`"} - {*kept})
            elif after_reset.operator == CONSTANT:
                memory.value = after_reset.detail
            else:
                raise Untraceable(f"its `reset` sets `{slot[-1]}` to something other than a constant")

        subject = Subject(functools.partial(config.func, self._env, **config.params), {})
        by_reset = effects_of([getattr(reset, "__func__", None)], ()).attributes
        return traced(subject, self.source, prefix=f"{name}_", find_start=find_start, unsure=by_reset)

    def _when_new(self, config: Any, slot: Slot) -> Any:
        try:
            value = fetch((Root.of(type(config.func)(cfg=config, env=self._env)), *slot[1:]))
        except (TypeError, AttributeError, LookupError):
            value = ABSENT
        if value is ABSENT:
            raise Untraceable(f"the first value of `{slot[-1]}` is unknown")
        return formulas.as_typed(as_numpy(value)[0]) if rows_agree(as_numpy(value)) else None
