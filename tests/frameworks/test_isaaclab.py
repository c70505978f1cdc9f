"""Isaac Lab's real managers and reward terms, with the simulator mocked. Run by `make test-isaaclab`."""

import inspect
import sys
import types
import warnings

import pytest
import torch
from isaac_without_simulator import BODIES, SOURCE, make_env, task_module

import rewardkg
from rewardkg.integrations import isaaclab

from isaaclab.envs import mdp  # isort: skip
from isaaclab.managers import CurriculumTermCfg, RewardTermCfg, SceneEntityCfg, TerminationTermCfg  # isort: skip

FINGERS = [f"{finger}_link_3_object_s" for finger in ("thumb", "index", "middle", "ring")]
ASSETS = ["robot", "object", "ee_frame", "cabinet_frame"] + [f"factory_gear_{s}" for s in ("small", "medium", "large")]
VALUES = {
    "command_name": "base_velocity",
    "gear_ratio": {".*hip": 20.0, ".*knee": 15.0},
    "synced_feet_pair_names": (("FL_foot", "HR_foot"), ("FR_foot", "HL_foot")),
    "target_pos": (10.0, 0.0, 0.0),
}


def endings():
    return {
        "time_out": TerminationTermCfg(func=mdp.time_out, time_out=True),
        "low": TerminationTermCfg(func=mdp.root_height_below_minimum, params={"minimum_height": -1.5}),
    }


def every_term():
    """Each public function and class of each rewards.py in the package."""
    modules = {"core": mdp.rewards}
    root = SOURCE / "isaaclab_tasks" / "isaaclab_tasks"
    for file in sorted(root.rglob("rewards.py")):
        path = ".".join(file.relative_to(root).with_suffix("").parts)
        modules[file.parts[-3]] = task_module(path)
        vars(sys.modules[f"isaaclab_tasks.{path}".removesuffix(".rewards")]).update(
            {name: value for name, value in vars(modules[file.parts[-3]]).items() if callable(value)}
        )
    for task, module in modules.items():
        for name, term in vars(module).items():
            if getattr(term, "__module__", None) == module.__name__ and not name.startswith("_"):
                yield f"{task}_{name}", term


def params_of(term):
    function = term.__call__ if inspect.isclass(term) else term
    parameters = list(inspect.signature(function).parameters.values())[1 + inspect.isclass(term) :]
    params = {}
    for one in parameters:
        if one.name in VALUES:
            params[one.name] = VALUES[one.name]
        elif one.name == "sensor_cfg":
            params[one.name] = SceneEntityCfg("contact_forces", body_names=".*foot")
        elif one.name.startswith("asset_cfg") and (one.default is one.empty or term.__name__ == "feet_slide"):
            params[one.name] = SceneEntityCfg("robot", body_names=".*foot", joint_names=".*knee")
        elif one.name == "align_asset_cfg":
            params[one.name] = SceneEntityCfg("object")
        elif one.name == "rot_std" or one.default is one.empty:
            params[one.name] = 0.4
    return params


def imported(env):
    with warnings.catch_warnings(action="ignore"):
        return isaaclab.import_reward(env)


def run(env, steps=30):
    return [env.step(torch.randn(env.num_envs, 8)) for _ in range(steps)]


def test_the_packages_terms_trace_and_agree(tmp_path):
    rewards = {name: RewardTermCfg(func=term, weight=0.5, params=params_of(term)) for name, term in every_term()}
    env = make_env(rewards, endings(), assets=[*ASSETS, "factory_gear_base"], sensors=["contact_forces", *FINGERS])
    env._gear_type_manager = types.SimpleNamespace(get_all_gear_type_indices=lambda: torch.arange(6) % 3)
    spec = imported(env)
    opaque = {name: term.description for name, term in spec.base.items() if term.description}
    print(f"{len(spec.base) - len(opaque)} of {len(spec.base)} terms trace", *opaque.items(), sep="\n")
    assert len(spec.base) == 82 and len(spec.base) - len(opaque) >= 70

    rewardkg.save(spec, tmp_path / "all.reward.yaml")
    attachment = isaaclab.attach(env, tmp_path / "all.reward.yaml")
    run(env, 100)
    assert attachment.report().ok, attachment.report()


def walking(**keys):
    feet = SceneEntityCfg("contact_forces", body_names=".*foot")
    rewards = {
        "track": RewardTermCfg(mdp.track_lin_vel_xy_exp, {"std": 1.5, "command_name": "base_velocity"}, weight=1.0),
        "rate": RewardTermCfg(mdp.action_rate_l2, weight=-0.01),
        "contacts": RewardTermCfg(mdp.undesired_contacts, {"threshold": 2.0, "sensor_cfg": feet}, weight=0.0),
        "fall": RewardTermCfg(mdp.is_terminated, weight=-200.0),
    }
    return make_env(rewards, endings(), **keys)


def test_import_fills_in_the_environment():
    spec = imported(walking())
    env = spec.environment
    assert (env.dt, env.max_steps, env.time_limit, list(env.endings)) == (0.02, 10, "truncate", ["low"])
    assert env.signals["root_pos_w"].from_ == 'env.scene["robot"].data.root_pos_w'
    assert (spec.base["fall"].expr, spec.base["rate"].expr) == ("terminated", "sum((action - prev(action)) ** 2)")
    assert env.signals["net_forces_w_history"].shape == (3, len(BODIES), 3)


def test_replace_pays_and_logs_the_same_and_follows_a_curriculum():
    def stages():
        return {
            name: CurriculumTermCfg(mdp.modify_reward_weight, {"term_name": name, "weight": weight, "num_steps": 12})
            for name, weight in (("rate", -0.5), ("contacts", -1.0))
        }

    def rollout(replaces):
        env = walking(curriculum=stages())
        if replaces:
            isaaclab.attach(env, imported(env), "replace")
        torch.manual_seed(1)
        found = []
        for _ in range(40):
            _, reward, terminated, truncated, extras = env.step(torch.randn(6, 8))
            logged = [value for key, value in extras["log"].items() if key.startswith("Episode_Reward/")]
            parts = [reward, terminated, truncated, env.reward_manager._step_reward.flatten(), torch.stack(logged)]
            found.append(torch.cat(parts))
        assert env.reward_manager.get_term_cfg("contacts").weight == -1
        return torch.stack(found)

    torch.testing.assert_close(rollout(True), rollout(False), rtol=1e-5, atol=1e-5)


def test_a_policy_is_judged(tmp_path):
    env = walking()
    data = imported(env).model_dump()
    data["objective"]["metrics"] = {"effort": {"expr": "mean(action)", "over": "mean", "at_least": 0.9}}
    spec = rewardkg.RewardSpec.model_validate(data)
    result = isaaclab.evaluate(env, spec, lambda seen: torch.ones_like(seen["policy"]), store=tmp_path)
    assert (result.verdict, result.baselines["idle"].metrics["effort"].mean, result.paid.samples) == ("met", 0, 10)
    assert abs(result.baselines["random"].metrics["effort"].mean) < 0.3
    with pytest.raises(rewardkg.RewardError, match=r"shape \[6, 2\], not \[6, 8\]"):
        isaaclab.evaluate(env, spec, lambda _: torch.ones(6, 2), store=tmp_path)
