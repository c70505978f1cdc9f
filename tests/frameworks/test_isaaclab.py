"""Isaac Lab's real managers and reward terms, with the simulator mocked. Run by `make test-isaaclab`."""

import importlib
import inspect
import os
import subprocess
import sys
import types
import warnings
from unittest import mock

import pytest
import torch
from isaac_without_simulator import BODIES, IS_3, JOINTS, TASKS, Scene, make_env, task_module
from support import ROOT

import rewardkg
from rewardkg.integrations import isaaclab
from rewardkg.simulators.managers.paths import follow
from rewardkg.spec.origins import parse_origin

from isaaclab.envs import mdp  # isort: skip
from isaaclab.managers import CurriculumTermCfg, RewardTermCfg, SceneEntityCfg, TerminationTermCfg  # isort: skip

FINGERS = [f"{finger}_link_3_object_s" for finger in ("thumb", "index", "middle", "ring")]
ASSETS = ["robot", "object", "ee_frame", "cabinet_frame"] + [f"factory_gear_{s}" for s in ("small", "medium", "large")]
VALUES = {
    "command_name": "base_velocity",
    "gear_ratio": {".*hip": 20.0, ".*knee": 15.0},
    "synced_feet_pair_names": (("FL_foot", "HR_foot"), ("FR_foot", "HL_foot")),
    "target_pos": (10.0, 0.0, 0.0),
    "term_keys": "low",
}


def endings():
    return {
        "time_out": TerminationTermCfg(func=mdp.time_out, time_out=True),
        "low": TerminationTermCfg(func=mdp.root_height_below_minimum, params={"minimum_height": -1.5}),
    }


def every_term():
    """Each public function and class of each rewards.py in the package. Of 3.0, those of its core tasks."""
    modules = {"core": importlib.import_module("isaaclab.envs.mdp.rewards")}
    for file in sorted((TASKS / "core" if IS_3 else TASKS).rglob("rewards.py")):
        path = ".".join(file.relative_to(TASKS).with_suffix("").parts)
        modules[file.parts[-3]] = task_module(path)
        vars(sys.modules[f"isaaclab_tasks.{path}".removesuffix(".rewards")]).update(
            {name: value for name, value in vars(modules[file.parts[-3]]).items() if callable(value)}
        )
    for task, module in modules.items():
        for name, term in vars(module).items():
            if getattr(term, "__module__", None) == module.__name__ and not name.startswith("_"):
                yield f"{task}_{name}", term


def scene_with(rewards):
    env = make_env(rewards, endings(), assets=[*ASSETS, "factory_gear_base"], sensors=["contact_forces", *FINGERS])
    env._gear_type_manager = types.SimpleNamespace(get_all_gear_type_indices=lambda: torch.arange(6) % 3)
    return env


def runs_here(name, config):
    """Some of 3.0's terms need a cable, a cloth or their own task's command, which this scene lacks."""
    try:
        run(scene_with({name: config}), 1)
    except (AttributeError, LookupError, TypeError, ValueError):
        return False
    return True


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
    env = scene_with({name: config for name, config in rewards.items() if not IS_3 or runs_here(name, config)})
    spec = imported(env)
    opaque = {name: term.description for name, term in spec.base.items() if term.description}
    print(f"{len(spec.base) - len(opaque)} of {len(spec.base)} terms trace", *opaque.items(), sep="\n")
    assert (len(spec.base), len(opaque)) == ((50, 1) if IS_3 else (82, 3))

    rewardkg.save(spec, tmp_path / "all.reward.yaml")
    attachment = isaaclab.attach(env, tmp_path / "all.reward.yaml")
    run(env, 100)
    assert attachment.report().ok, attachment.report()


def walking_terms():
    feet = SceneEntityCfg("contact_forces", body_names=".*foot")
    return {
        "track": RewardTermCfg(mdp.track_lin_vel_xy_exp, {"std": 1.5, "command_name": "base_velocity"}, weight=1.0),
        "rate": RewardTermCfg(mdp.action_rate_l2, weight=-0.01),
        "contacts": RewardTermCfg(mdp.undesired_contacts, {"threshold": 2.0, "sensor_cfg": feet}, weight=0.0),
        "fall": RewardTermCfg(mdp.is_terminated, weight=-200.0),
    }


def walking(**keys):
    return make_env(walking_terms(), endings(), **keys)


def with_objective(spec, metric, **signals):
    data = spec.model_dump()
    data["objective"]["metrics"] = {"wanted": metric}
    data["environment"]["signals"] |= signals
    return rewardkg.RewardSpec.model_validate(data)


def test_import_fills_in_the_environment():
    spec = imported(walking())
    env = spec.environment
    assert (env.dt, env.max_steps, env.time_limit, list(env.endings)) == (0.02, 10, "truncate", ["low"])
    assert env.signals["root_pos_w"].from_ == 'env.scene["robot"].data.root_pos_w'
    assert (spec.base["fall"].expr, spec.base["rate"].expr) == ("terminated", "sum((action - prev(action)) ** 2)")
    assert env.signals["net_normal_forces_w_history" if IS_3 else "net_forces_w_history"].shape == (3, len(BODIES), 3)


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
    with pytest.raises(rewardkg.RewardError, match=r"shape \(6, 2\), but .* \(6, 8\)"):
        isaaclab.evaluate(env, spec, lambda _: torch.ones(6, 2), store=tmp_path)


def test_labels_frames_and_the_order_of_joints_are_kept():
    env = make_env(walking_terms() | {"torque": RewardTermCfg(mdp.joint_torques_l2, weight=-1.0)}, endings())
    data = imported(env).model_dump()
    signals = data["environment"]["signals"]
    torque = signals["applied_effort" if IS_3 else "applied_torque"]
    assert (list(torque["labels"]), signals["root_lin_vel_b"]["frame"]) == (JOINTS, "body")
    torque["labels"] = JOINTS[::-1]
    for ending in ("", ".torch"):  # as release 0.2.0 wrote a path
        torque["from"] += ending
        with pytest.raises(rewardkg.RewardError, match="not the simulator's"):
            isaaclab.attach(env, rewardkg.RewardSpec.model_validate(data))


def test_quaternions_are_read_in_the_order_that_the_helpers_compute_with():
    from isaaclab.utils.math import quat_apply_inverse, quat_error_magnitude, quat_mul, yaw_quat

    def heading(env):
        data = env.scene["robot"].data
        return quat_apply_inverse(yaw_quat(data.root_quat_w[:]), data.root_lin_vel_w[:])[:, 0]

    def turn(env):
        turns = env.scene["robot"].data.body_quat_w
        return quat_error_magnitude(quat_mul(turns[:, 0], turns[:, 1]), turns[:, 2])

    env = make_env({term.__name__: RewardTermCfg(term, weight=1.0) for term in (heading, turn)}, endings())
    spec = imported(env)
    assert "quat_rotate_inverse(" in spec.base["heading"].expr and "quat_angle(" in spec.base["turn"].expr
    assert rewardkg.verify(spec, 200, env=env).ok


@pytest.mark.parametrize("is_left_behind", [False, True])
def test_a_manager_whose_private_fields_have_moved_is_refused(is_left_behind):
    env = walking()
    spec, manager = imported(env), env.reward_manager

    class Later(type(manager)):
        def compute(self, dt):
            return torch.ones(self.num_envs)

    manager.__class__ = Later
    if not is_left_behind:
        del manager._step_reward
    for use in (
        lambda: rewardkg.evaluate(spec, lambda seen: seen["policy"], env),
        lambda: isaaclab.attach(env, spec) and run(env, 1),
    ):
        with pytest.raises(rewardkg.RewardKGError, match="Later does not keep each term's rate"):
            use()


def test_every_player_meets_the_whole_spread_of_ground():
    """The first fifth is flat, as terrain is assigned by index."""
    env = walking(count=4096)
    env.is_flat = torch.arange(4096) < 819
    metric = {"expr": "flat", "over": "last", "at_least": 0.7}
    spec = with_objective(imported(env), metric, flat={"from": "env.is_flat"})
    result = isaaclab.evaluate(env, spec, lambda seen: seen["policy"], 20, record=False)
    shares = [one.metrics["wanted"].mean for one in (result, *result.baselines.values())]
    assert (result.verdict, shares) == ("missed", [0.2] * 3)
    probed = rewardkg.probe(spec, 3000, env=env, record=False)
    assert probed.good is None and probed.bad.metrics["wanted"].mean == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("mode", [None, "shadow", "replace"])
def test_training_goes_on_as_if_it_had_never_been_judged(mode):
    def demote(env, env_ids):
        env.levels[env_ids] -= 1

    def training(is_judged):
        env = walking()
        env.levels = torch.full((6,), 100.0)
        env.curriculum_manager = type(env.curriculum_manager)({"levels": CurriculumTermCfg(demote)}, env)
        spec = with_objective(imported(env), {"expr": "level", "over": "min"}, level={"from": "env.levels"})
        if mode:
            isaaclab.attach(env, spec, mode)
        torch.manual_seed(1)
        run(env, 14)
        if is_judged:
            levels = env.levels.mean().item()
            result = isaaclab.evaluate(env, spec, lambda seen: seen["policy"], 18, record=False)
            assert result.metrics["wanted"].mean == pytest.approx(levels)
            assert rewardkg.verify(spec, 100, env=env).ok
        found = []
        for _ in range(25):
            seen, *outcome, extras = env.step(torch.randn(6, 8))
            found += [seen["policy"].flatten().clone(), *(one.clone() for one in outcome), env.levels.clone()]
            found += [value[None] for key, value in extras["log"].items() if key.startswith("Episode_Reward/")]
        return torch.cat(found), env.common_step_counter

    torch.testing.assert_close(training(True), training(False), rtol=0, atol=0)


if not IS_3:  # whose arrays are Warp's, which knows no other device

    def test_on_a_device_attached_specs_never_wait_and_judging_works():
        settings = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        script = ROOT / "tests" / "frameworks" / "isaac_on_fake_gpu.py"
        ran = subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stderr[-3000:]


def direct_env(path, name, **config):
    """One of the package's own direct tasks, without its `__init__`, which would build a stage."""
    kind = getattr(task_module(path), name)
    env = kind.__new__(kind)
    env._is_closed, env.scene, env.sim = True, Scene(6, ["robot"], ["contact_sensor"]), mock.MagicMock(device="cpu")
    clock = types.SimpleNamespace(dt=0.02)
    env.cfg = types.SimpleNamespace(sim=clock, decimation=1, episode_length_s=5.0, is_finite_horizon=False, **config)
    env.episode_length_buf, env.reset_terminated = torch.zeros(6, dtype=torch.long), torch.zeros(6, dtype=torch.bool)
    return env


def direct_cartpole():
    scales = {
        f"rew_scale_{name}": 0.1 - place
        for place, name in enumerate(["alive", "terminated", "pole_pos", "cart_vel", "pole_vel"])
    }
    env = direct_env("direct.cartpole.cartpole_env", "CartpoleEnv", max_cart_pos=1.0, **scales)
    env.cartpole, env._cart_dof_idx, env._pole_dof_idx = env.scene["robot"], [0], [1]
    env.joint_pos, env.joint_vel = env.cartpole.data.joint_pos, env.cartpole.data.joint_vel
    return env, ["alive", "termination", "pole_pos", "cart_vel", "pole_vel"]


def direct_anymal():
    scales = "lin_vel yaw_rate z_vel ang_vel joint_torque joint_accel action_rate feet_air_time"
    scales += " undesired_contact flat_orientation"
    env = direct_env(
        "direct.anymal_c.anymal_c_env", "AnymalCEnv", **{f"{name}_reward_scale": -0.5 for name in scales.split()}
    )
    env._robot, env._contact_sensor = env.scene["robot"], env.scene["contact_sensor"]
    env._base_id, env._feet_ids, env._undesired_contact_body_ids = [0], [1, 2, 3, 4], [0, 1]
    env._commands, env._actions, env._previous_actions = torch.randn(6, 3), torch.randn(6, 8), torch.zeros(6, 8)
    names = [
        "track_lin_vel_xy_exp",
        "track_ang_vel_z_exp",
        "lin_vel_z_l2",
        "ang_vel_xy_l2",
        "dof_torques_l2",
        "dof_acc_l2",
        "action_rate_l2",
        "feet_air_time",
        "undesired_contacts",
        "flat_orientation_l2",
    ]
    env._episode_sums = {name: torch.zeros(6) for name in names}
    return env, names


@pytest.mark.skipif(IS_3, reason="3.0 has moved these tasks")
@pytest.mark.parametrize("make", [direct_cartpole, direct_anymal])
def test_a_direct_task_comes_in_term_by_term(make):
    env, names = make()
    spec = imported(env)
    assert [term.description or name for name, term in spec.base.items()] == names
    assert not any(total.any() for total in getattr(env, "_episode_sums", {}).values())
    reward = rewardkg.compile(spec)
    for _ in range(20):
        env.scene.update(0.02)
        env.reset_terminated = env._get_dones()[0]
        reward.reset()
        signals = {
            name: follow(env, parse_origin(one.from_).path).numpy() for name, one in spec.environment.signals.items()
        }
        out = reward.step(signals)
        assert out.total.tolist() == pytest.approx(env._get_rewards().tolist(), rel=1e-4, abs=1e-5)
        assert out.terminated.tolist() == env.reset_terminated.tolist()


def test_a_configs_number_is_a_parameter_and_a_rare_bonus_is_never_dropped():
    def height(env):
        return (env.scene["robot"].data.root_pos_w[:, 2] - env.cfg.target_height) ** 2

    def rare(env):
        reward = -env.scene["robot"].data.root_pos_w[:, 0].abs()
        if len(ids := (reward < -500).nonzero()) > 0:
            reward[ids] += 100
        return reward

    env = scene_with({term.__name__: RewardTermCfg(func=term, weight=1.0) for term in (height, rare)})
    env.cfg.target_height = 0.34
    spec = imported(env)
    assert (spec.parameters["target_height"].value, "branches" in spec.base["rare"].description) == (0.34, True)


if IS_3:

    def test_the_tasks_own_success_rates_are_proposed_as_metrics():
        rewards = walking_terms() | {"survival": RewardTermCfg(mdp.survival_success_rate, weight=0.0)}
        env = make_env(rewards, endings())
        command = env.command_manager.get_term("base_velocity")
        command.robot = env.scene["robot"]
        command.cfg.vel_xy_success_threshold, command.cfg.vel_yaw_success_threshold = 0.5, 0.4
        spec = imported(env)
        found = {name: (one.over, one.at_most) for name, one in spec.objective.metrics.items()}
        assert found == {"success_rate": ("last", None), "error_vel_xy": ("mean", 0.5), "error_vel_yaw": ("mean", 0.4)}

        attachment, seen = isaaclab.attach(env, spec, "shadow"), []
        compute = env.reward_manager.compute

        def measuring(dt):
            velocity = env.scene["robot"].state["root_lin_vel_b"]
            seen.append((command.command[:, :2] - velocity[:, :2]).norm(dim=1).mean().item())
            return compute(dt)

        env.reward_manager.compute = measuring
        run(env, 40)
        mean = attachment.monitor.record().curve[0]["step/metrics/error_vel_xy"]
        first = attachment.monitor.record().curve[0]["steps"] // env.num_envs
        assert mean == pytest.approx(sum(seen[: int(first)]) / first, rel=1e-4)
