"""What a task's curricula will do to the weights of its reward terms."""

from __future__ import annotations

from typing import Any

from rewardkg.spec.environment import Schedule


def as_configured(env: Any, section: str, name: str) -> Any:
    """The managers work on copies, so the environment's own config has the values from before any curriculum."""
    configs = getattr(env.cfg, section, None)
    return configs.get(name) if isinstance(configs, dict) else getattr(configs, name, None)


def first_weight(env: Any, term: str) -> float:
    return float((as_configured(env, "rewards", term) or env.reward_manager.get_term_cfg(term)).weight)


def curricula_of(env: Any) -> dict[str, Any]:
    """Give the curricula's configs, by name."""
    manager = getattr(env, "curriculum_manager", None)
    return dict(zip(getattr(manager, "_term_names", ()), getattr(manager, "_term_cfgs", ()), strict=False))


def stages_in(config: Any) -> tuple[str, list[tuple[int, float]]] | None:
    """The term of one of the frameworks' own curricula, and each weight with the step that it counts from."""
    kind, given = config.func if hasattr(config.func, "__name__") else type(config.func), config.params
    match kind.__module__.partition(".")[0], kind.__name__:
        case "mjlab", "reward_curriculum":
            return given["reward_name"], [(one["step"], one["weight"]) for one in given["stages"] if "weight" in one]
        case "isaaclab", "modify_reward_weight":
            return given["term_name"], [(given["num_steps"] + 1, given["weight"])]
    return None


def staged_weights(env: Any) -> dict[str, float | Schedule]:
    """Give every term's weight, or its schedule. Of the stages that have begun, the last to be applied wins."""
    stages: dict[str, list[tuple[int, float]]] = {name: [] for name in env.reward_manager.active_terms}
    for term, own in filter(None, map(stages_in, curricula_of(env).values())):
        stages[term].extend((max(int(step), 0), float(weight)) for step, weight in own)
    found: dict[str, float | Schedule] = {}
    for term, own in stages.items():
        own = [(0, first_weight(env, term) if own else float(env.reward_manager.get_term_cfg(term).weight)), *own]
        points = {step: [weight for begins, weight in own if begins <= step][-1] for step, _ in sorted(own)}
        last = max(points)
        found[term] = (
            Schedule(schedule={at / last: one for at, one in points.items()}, steps=last) if last else points[0]
        )
    return found


def weight_after(steps: int, weight: Schedule) -> float:
    """Give the weight after some steps, for a schedule that has `steps`."""
    assert weight.steps
    return weight.at(steps / weight.steps)
