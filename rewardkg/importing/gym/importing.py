"""A Gymnasium environment as a spec, which is verified on a rollout of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rewardkg.common.findings import RewardKGError
from rewardkg.importing import formulas, terms
from rewardkg.importing.assembly import Import, assembled, spots_of
from rewardkg.importing.endings import TERMINATED, endings_of
from rewardkg.importing.formulas import Formula, Leaf
from rewardkg.importing.gym.info_parts import from_info
from rewardkg.importing.gym.recording import Recording
from rewardkg.importing.gym.scaffold import clock_of, signals_of
from rewardkg.importing.gym.steps import Step, read_step
from rewardkg.importing.syncing.record import CodeRead, recorded
from rewardkg.importing.terms import Reward
from rewardkg.simulators.verify import STEPS, verify
from rewardkg.source.loaded import parts_of_simulator

_SECONDS_TO_VERIFY = 1.0
_FEWEST_STEPS = 4
_SUCCESS = ("is_success", "success")


def import_environment(
    env: Any, name: str, simulator: Mapping[str, Any], gamma: float | None, makers: Sequence[Any] = ()
) -> Import:
    """Read a Gymnasium environment's reward as a spec.

    `simulator` holds the keys that name it in the spec, and `makers` the code that made it. It is stepped.
    """
    recording, clock = Recording(env), clock_of(env)
    step = read_step(env, recording, clock.get("dt"))
    recording.may_end = bool(step.reasons_to_end)
    if step.time_limit and step.time_limit[0] <= clock.get("max_steps", step.time_limit[0]):
        clock |= dict(zip(("max_steps", "time_limit"), step.time_limit, strict=True))
    steps = int(min(max(recording.steps_a_second * _SECONDS_TO_VERIFY, _FEWEST_STEPS), STEPS))
    try:
        imported = _verified(env, makers, name, {**simulator, **clock}, gamma, recording, step, steps)
        findings = imported.verification.findings if imported.verification else []
        cause = next((f"its formula failed a rollout: {one.message}" for one in findings), None)
    except RewardKGError as fault:
        cause = f"its formula failed a rollout: {str(fault).splitlines()[0]}"
    if cause is None:
        return imported
    ended = [formulas.reading(TERMINATED)] * bool(step.reasons_to_end)
    return _verified(
        env, makers, name, {**simulator, **clock}, gamma, recording, Step(formulas.unknown(cause), ended), steps, False
    )


def _verified(
    env: Any,
    makers: Sequence[Any],
    name: str,
    keys: Mapping[str, Any],
    gamma: float | None,
    recording: Recording,
    step: Step,
    steps: int,
    may_use_info: bool = True,
) -> Import:
    reward = terms.split(step.reward, step.names, ["own_reward"], "reward", "original")
    if may_use_info and "original" in reward.opaque:
        reward = from_info(recording, reward.opaque["original"]) or reward
    parts = [*parts_of_simulator(env), *makers]
    declared, notes = signals_of(env, recording, [key for key in step.info_keys if key in _SUCCESS])
    endings = endings_of(step.reasons_to_end, step.names)
    _use_declared(declared, reward, endings, step)
    data = assembled(
        name,
        gamma,
        reward,
        step.names,
        step.pinned,
        step.updates,
        endings,
        step.unused,
        declared.values(),
    )
    data["environment"] = {**keys, **data["environment"]}
    for signal, entry in data["environment"]["signals"].items():
        if entry.get("from") in [f"info.{key}" for key in _SUCCESS] and not entry["shape"]:
            data["objective"]["metrics"] = {"success": {"expr": signal, "over": "last"}}
            notes.append(
                f"`{entry['from']}` is proposed as the metric `success`; give it a target, such as `at_least: 0.9`"
            )
            break
    if any(
        leaf.keys.get("from") == "reward" for term in reward.terms.values() for leaf in formulas.leaves([term.formula])
    ) and len(reward.terms) > len(reward.opaque):
        notes.append(
            "one term is the task's own reward less the others, so a rollout cannot test how the reward was divided"
        )
    spec = recorded(data, CodeRead(parts, step.names.functions, spots_of(reward, endings, data, step.names)))
    if gamma is None:
        notes.append(f"a task does not say its gamma, so that is {spec.return_.gamma}; set the one that you train with")
    return Import(spec, reward.opaque, notes, verify(spec, steps, env=env))


def _use_declared(declared: dict[str, Leaf], reward: Reward, endings: dict[str, Formula], step: Step) -> None:
    """What the spaces and the infos say of a signal, such as its range, goes to the one that the formulas read."""
    roots = [*(term.formula for term in reward.terms.values()), *endings.values(), *step.unused.values()]
    by_origin: dict[str, Leaf] = {}
    for leaf in formulas.leaves(roots):
        if origin := leaf.keys.get("from"):
            known = declared.pop(origin, None)
            leaf.keys = {
                **leaf.keys,
                **{key: value for key, value in (known.keys if known else {}).items() if value is not None},
            }
            by_origin.setdefault(origin, leaf)
            leaf.written = None if by_origin[origin] is leaf else formulas.reading(by_origin[origin])
