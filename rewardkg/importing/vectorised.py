"""A batched environment whose reward is in its own methods: legged_gym's style, or Isaac Lab's direct one."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardKGError
from rewardkg.importing import terms
from rewardkg.importing.arrays.libraries import as_numpy, beside
from rewardkg.importing.assembly import Import, assembled, spots_of
from rewardkg.importing.endings import TERMINATED, endings_of, reasons_to_end
from rewardkg.importing.formulas import CONSTANT, LEAF, Formula, Leaf, Untraceable
from rewardkg.importing.interpreter.effects import effects_of
from rewardkg.importing.slots import Root, Slot, fetch
from rewardkg.importing.syncing.record import CodeRead, recorded
from rewardkg.importing.tracing.results import traced
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Subject
from rewardkg.importing.tracing.tracer import Tracer
from rewardkg.importing.writer import USUAL_GAMMA
from rewardkg.source.loaded import parts_of_simulator


@dataclass(frozen=True)
class Style:
    reward: str
    dones: str
    resets: tuple[str, ...]
    reward_buffer: str
    leaves_its_results: bool  # in attributes, and does not return them
    dt: str


_LEGGED_GYM = Style("compute_reward", "check_termination", ("reset_idx",), "rew_buf", True, "dt")
_DIRECT = Style("_get_rewards", "_get_dones", ("_reset_idx",), "reward_buf", False, "step_dt")


def style_of(env: Any) -> Style | None:
    if callable(getattr(env, "_get_rewards", None)) and hasattr(env, "num_envs"):
        return _DIRECT
    return _LEGGED_GYM if callable(getattr(env, "compute_reward", None)) and hasattr(env, "rew_buf") else None


def import_vectorised(env: Any, style: Style, name: str, gamma: float | None) -> Import:
    """The environment is not stepped, and what its methods change is put back."""
    size = len(env.rew_buf) if style is _LEGGED_GYM else env.num_envs
    if size < 2:
        raise RewardKGError("importing needs two environments or more, to tell the batch axis from the others")
    source, notes = _source_for(env, size), []
    if style is _DIRECT and not env.cfg.is_finite_horizon:
        source.signals[Root.of(env), "reset_terminated"] = TERMINATED
    stepping = [getattr(type(env), one, None) for one in ("step", "post_physics_step", *style.resets)]
    unsure = effects_of(stepping, tuple({one.__module__ for one in type(env).__mro__})).attributes
    reset = next(filter(None, (getattr(env, one, None) for one in style.resets)), None)

    def find_start(slot: Slot, memory: Leaf) -> None:
        everyone = beside(fetch(slot), np.arange(size))
        after_reset = reset and Tracer(Subject(functools.partial(reset, everyone), {}), source).left_in(
            slot, memory.shape
        )
        if after_reset and after_reset.operator != CONSTANT:
            raise Untraceable(f"a reset sets `{slot[-1]}` to something other than a constant")
        if after_reset:
            memory.value = after_reset.detail
        else:
            memory.value = np.zeros(memory.shape) if memory.value is None else memory.value
            notes.append(
                f"no reset clears `{slot[-1]}`; the spec starts each episode afresh, so the two can differ early in one"
            )

    def results_of(method: str, outputs: list[str], count: int) -> Any:
        subject = Subject(getattr(env, method), {}, outputs=outputs if style.leaves_its_results else ())
        places = [(place,) for place in range(count)] if style.leaves_its_results or count > 1 else [()]
        return traced(subject, source, places, find_start=find_start, unsure=unsure)

    results = results_of(style.reward, [style.reward_buffer], 1)
    (total,) = results.formulas.values()
    reward = terms.split(total, source.names, ["own_reward"], f"env.{style.reward_buffer}", "original")
    if style is _LEGGED_GYM:
        _weigh_by_scales(reward)
    reasons: list[Formula] = []
    if hasattr(env, style.dones):
        outputs = [one for one in ("reset_buf", "time_out_buf") if hasattr(env, one)]
        ended, *late = results_of(
            style.dones, outputs, len(outputs) if style.leaves_its_results else 2
        ).formulas.values()
        time_outs = [one for test in late for one in reasons_to_end(test)]
        reasons = [one for one in reasons_to_end(ended) if one not in time_outs]
    endings = endings_of(reasons, source.names)
    data = assembled(
        name,
        gamma,
        reward,
        source.names,
        source.pinned,
        results.updates,
        endings,
        results.unused,
    )
    if isinstance(dt := getattr(env, style.dt, None), float):
        data["environment"]["dt"] = float(f"{dt:.12g}")
    if (limit := getattr(env, "max_episode_length", None)) is not None:
        data["environment"] |= {
            "max_steps": int(as_numpy(limit)),
            "time_limit": "terminate" if getattr(getattr(env, "cfg", None), "is_finite_horizon", False) else "truncate",
        }
    if gamma is None:
        notes.append(
            f"an environment does not say its gamma, so that is {USUAL_GAMMA}; set the one that you train with"
        )
    read = CodeRead(parts_of_simulator(env), source.names.functions, spots_of(reward, endings, data, source.names))
    return Import(recorded(data, read), reward.opaque, notes)


def _weigh_by_scales(reward: terms.Reward) -> None:
    """A term is multiplied by its entry of `reward_scales`, which is its weight."""
    for name, term in reward.terms.items():
        for scale, rest in (term.formula.args, term.formula.args[::-1]) if term.formula.operator == "*" else ():
            if scale.operator == LEAF and scale.detail.kind == "parameter" and scale.detail.names[0] == name:
                term.formula, term.weight = rest, term.weight * scale.detail.value


def _source_for(env: Any, size: int) -> SignalSource:
    if not hasattr(getattr(env, "scene", None), "sensors"):
        return SignalSource(size, owner=env)
    from rewardkg.importing.watched_env import EnvironmentSource

    return EnvironmentSource(size, owner=env, env=env)
