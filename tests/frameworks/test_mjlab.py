"""The real mjlab, on the CPU. Run by `make test-mjlab`."""

import json
import re
import warnings
from dataclasses import asdict, replace
from pathlib import Path

import mjlab.tasks  # noqa: F401 (it registers them)
import numpy as np
import pytest
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers import CurriculumTermCfg, RewardTermCfg, TerminationTermCfg
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks import registry
from mjlab.tasks.registry import list_tasks, load_env_cfg, load_rl_cfg, register_mjlab_task
from support import ROOT, spec as made_spec

import rewardkg
from rewardkg.integrations import mjlab as integration

GO1, CARTPOLE = "Mjlab-Velocity-Flat-Unitree-Go1", "Mjlab-Cartpole-Swingup"
MANUAL = (ROOT / "docs" / "mjlab.md").read_text()
TABLE = re.findall(r"\| `(Mjlab-[^`]+)` \| (\d+) of (\d+) \|([^|]*)\|([^|]*)\|", MANUAL)


def make(task, count=6, change=lambda config: None):
    config = load_env_cfg(task)
    config.scene.num_envs, config.seed = count, 0
    change(config)
    env = ManagerBasedRlEnv(config, "cpu")
    env.reset()
    return env


def imported(env, task=None):
    with warnings.catch_warnings(action="ignore"):
        return integration.import_reward(env, task)


def edited(spec, **sections):
    data = spec.model_dump()
    return rewardkg.RewardSpec.model_validate(data | {key: data[key] | more for key, more in sections.items()})


def write_standing_motion(path):
    """The tracking tasks need a motion, and theirs are downloads."""
    robot = make("Mjlab-Velocity-Flat-Unitree-G1", 2).scene["robot"].data
    pose = {"joint_pos": robot.joint_pos, "joint_vel": robot.joint_vel, "body_quat_w": robot.body_link_quat_w}
    pose["body_pos_w"] = robot.body_link_pos_w - robot.root_link_pos_w[:, None] * torch.tensor([1, 1, 0])
    pose["body_lin_vel_w"] = pose["body_ang_vel_w"] = 0 * robot.body_link_pos_w
    np.savez(path, fps=[50], **{name: np.stack([value[0].numpy()] * 200) for name, value in pose.items()})


def test_the_manual_lists_every_task_and_nine_in_ten_terms_trace():
    # The registry is the process's, and also holds the tasks of whichever other test files were collected.
    assert sorted(row[0] for row in TABLE) == [task for task in list_tasks() if task.startswith("Mjlab-")]
    assert sum(int(row[1]) for row in TABLE) >= 0.9 * sum(int(row[2]) for row in TABLE)


@pytest.mark.parametrize(("task", "traced", "total", "opaque", "differing"), TABLE, ids=[row[0] for row in TABLE])
def test_each_task_imports_as_the_manual_says(cli, task, traced, total, opaque, differing):
    options = []
    if "Tracking" in task:
        write_standing_motion("motion.npz")
        options = ["--option", "commands.motion.motion_file=motion.npz"]
    ran = cli("import", f"mjlab:{task}", "-o", "task.reward.yaml", "--format", "json", *options)
    result = json.loads(ran.out[ran.out.index("{\n") :])
    assert (len(result["terms"]) - len(result["opaque"]), len(result["terms"])) == (int(traced), int(total))
    assert (result["opaque"], result["findings"]) == (re.findall(r"`(\w+)`", opaque), [])
    assert rewardkg.load("task.reward.yaml").return_.gamma == load_rl_cfg(task).algorithm.gamma
    leaking = re.findall(r"`(\w+)`", differing)
    found = [finding["message"] for finding in result["verification"]["findings"]]
    assert all(f"`{name}`" in text and "left over" in text for name, text in zip(leaking, found, strict=True))
    assert max(error for name, error in result["verification"]["terms"].items() if name not in leaking) < 1e-5


def test_verify_names_the_term_and_the_step(cli):
    spec = imported(make(GO1), GO1)
    assert spec.parameters["pose_std_walking"].value.values == {"*_calf_joint": 0.6, "*": 0.3}
    rewardkg.save(spec, "go1.reward.yaml")
    assert cli("verify", "go1.reward.yaml", "--steps", 500, "--skip", "foot_swing_height").code == 0
    changes = "rewardkg: 1\nextends: go1.reward.yaml\nname: b\nversion: 1.0.0\nbase: {soft_landing: {weight: -2e-5}}"
    Path("twice.reward.yaml").write_text(changes)
    ran = cli("verify", "twice.reward.yaml", "--steps", 500, "--skip", "foot_swing_height")
    assert ran.code == 1 and re.findall(r"`(\w+)` differs on .* first on step \d+", ran.out) == ["soft_landing"]


class Travel:
    """It has state, and clears it."""

    def __init__(self, cfg, env):
        self.robot = env.scene["cartpole"]
        self.furthest = torch.full((env.num_envs,), -1.0)

    def reset(self, env_ids):
        self.furthest[env_ids] = -1.0

    def __call__(self, env, gain):
        x = self.robot.data.joint_pos[:, 0]
        progress = (x - self.furthest).clamp(min=0)
        self.furthest += progress
        return gain * progress


class Sorted(Travel):
    def __call__(self, env):
        self.furthest += self.robot.data.joint_vel.sort(1).values[:, 0]
        return self.furthest.clone()


def by_the_clock(env):
    return env.scene["cartpole"].data.joint_pos[:, 0] * min(env.common_step_counter / 1e9, 1)


def harder(env, env_ids):
    if env.common_step_counter > 10:
        env.reward_manager.get_term_cfg("smooth_reward").weight = 3.0
        env.reward_manager.get_term_cfg("travel").params["gain"] = 5.0
        env.termination_manager.get_term_cfg("far").params["limit"] = 0.6


def own_terms(config):
    config.episode_length_s = 0.6
    config.rewards["travel"] = RewardTermCfg(func=Travel, weight=0.5, params={"gain": 2.0})
    config.rewards["sorted"] = RewardTermCfg(func=Sorted, weight=-0.1)
    config.rewards["clock"] = RewardTermCfg(func=by_the_clock, weight=1.0)
    config.terminations["far"] = TerminationTermCfg(
        func=lambda env, limit: env.scene["cartpole"].data.joint_pos[:, 0].abs() > limit, params={"limit": 0.1}
    )
    config.curriculum["harder"] = CurriculumTermCfg(func=harder)


@pytest.mark.parametrize("mode", ["shadow", "replace"])
def test_an_attached_spec_pays_and_logs_as_the_manager_does_through_a_curriculum(mode):
    def rollout(attaches):
        env = make(CARTPOLE, change=own_terms)
        if attaches:
            spec = imported(env)
            assert [name for name, term in spec.base.items() if term.description] == [
                "smooth_reward",
                "sorted",
                "clock",
            ]
            attachment = integration.attach(env, spec, mode)
        torch.manual_seed(1)
        found = []
        for _ in range(40):
            _, reward, terminated, truncated, extras = env.step(3 * torch.randn(6, 1))
            logged = [value[None] for key, value in extras["log"].items() if key.startswith("Episode_Reward/")]
            found += [reward.clone(), terminated.clone(), truncated.clone(), *logged]
            found.append(env.reward_manager._step_reward.flatten().clone())
        assert not attaches or mode == "replace" or attachment.report().ok
        return torch.cat(found)

    torch.testing.assert_close(rollout(True), rollout(False), rtol=1e-5, atol=1e-5)


def test_replace_pays_the_specs_own_terms_and_endings_and_reads_prev_after_the_reset():
    env = make(CARTPOLE)
    spec = imported(env)
    data = spec.model_dump() | {"define": {}, "base": {"rise": {"expr": "z - prev(z)"}}}
    data["environment"]["signals"] = {"z": {"from": 'env.scene["cartpole"].data.body_link_quat_w[-1, 0]'}}
    data["constraints"] = {"brief": {"require": "elapsed < 0.99", "on_violation": "terminate"}}
    attachment = integration.attach(env, rewardkg.RewardSpec.model_validate(data), "replace")
    steps = [[one.clone() for one in env.step(torch.ones(6, 1))[1:3]] for _ in range(20)]
    assert [bool(ended.all()) for _, ended in steps] == [False] * 19 + [True]
    assert "Episode_Reward/rise" in env.extras["log"] and steps[-1][0].abs().min() > 0.01
    assert env.step(torch.zeros(6, 1))[1].abs().max() < 0.005  # a stale `prev` would pay for the jump back
    attachment.detach()
    assert env.step(torch.zeros(6, 1))[1].min() >= 0 and "Episode_Reward/rise" not in env.reset()[1]["log"]


def test_shadow_may_start_in_the_middle_of_an_episode_and_warns_of_a_difference():
    env = make(CARTPOLE, change=own_terms)
    for _ in range(3):
        env.step(torch.ones(6, 1))
    spec = imported(env)
    wrong = spec.base["smooth_reward"].model_dump() | {"weight": 2}
    attachment = integration.attach(env, edited(spec, base={"smooth_reward": wrong}))
    with pytest.warns(UserWarning, match="`smooth_reward` differs"):
        for _ in range(100):
            env.step(torch.randn(6, 1))
    assert attachment.report().unexplained == ["smooth_reward"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dt": 0.02}, "dt is 0.02 s"),
        ({"labels": ["hinge_1", "slider"]}, "not the simulator's"),
        ({"from": 'env.scene["cart"].data.joint_pos'}, "cannot be read"),
        ({"from": "env.close"}, "no tensor"),
        ({"from": "obs[0:2]"}, "needs a `from`"),
    ],
)
def test_a_spec_that_does_not_fit_is_refused_and_the_manager_is_left_alone(change, cause):
    env = make(CARTPOLE)
    data = imported(env).model_dump()
    (data["environment"] if "dt" in change else data["environment"]["signals"]["cartpole_joint_pos"]).update(change)
    with pytest.raises(rewardkg.RewardError, match=cause):
        integration.attach(env, rewardkg.RewardSpec.model_validate(data), "replace")
    assert "compute" not in vars(env.reward_manager)


def test_the_manuals_go1_trains_in_replace_mode_gets_a_verdict_and_is_in_the_report(cli):
    """Episodes are cut to a second, and training to three iterations."""
    spec = imported(make(GO1), GO1)
    metrics = {"error": {"expr": "norm(command[:2] - root_link_lin_vel_b[:2])", "over": "mean", "at_most": 0.05}}
    rewardkg.save(edited(spec, objective={"metrics": metrics}, environment={"max_steps": 50}), "go1.reward.yaml")
    (code,) = re.findall(r"```python mjlab\n(.*?)```", MANUAL, re.DOTALL)
    names = {}
    exec(code.replace("4096", "12").replace("agent.max_iterations", "3").replace("cuda:0", "cpu"), names)
    assert (names["result"].verdict, names["result"].trainer) == ("missed", "rsl_rl")
    assert set(names["result"].baselines) == {"idle", "random"}

    checkpoint = max(Path("logs").rglob("model_*.pt"))
    ran = cli("evaluate", "go1.reward.yaml", "--policy", checkpoint, "--format", "json")
    run = json.loads(ran.out[ran.out.index("{\n") :])
    assert (run["verdict"], run["trainer"], cli("report").code) == ("missed", "rsl_rl", 0)
    assert all(one in Path("report.html").read_text() for one in (run["run"], names["result"].run))
    Path("other.pt").write_text("no checkpoint")
    assert "is no checkpoint of" in cli("evaluate", "go1.reward.yaml", "--policy", "other.pt").err


def test_a_probe_finds_an_exploit_with_the_population_as_the_batch(cli):
    data = imported(make(CARTPOLE), CARTPOLE).model_dump()
    data["environment"]["max_steps"] = 15
    data["objective"]["metrics"] = {"reach": {"expr": "cartpole_joint_pos['slider']", "over": "max", "at_least": 0.5}}
    data["base"] = {
        "reach": {"expr": "cartpole_joint_pos['slider']"},
        "effort": {"expr": "action @ action", "weight": -500},  # at -50, a gentle push earns nearly the most
    }
    rewardkg.save(rewardkg.RewardSpec.model_validate(data), "reach.reward.yaml")
    found = rewardkg.probe("reach.reward.yaml", steps=20_000)
    assert (found.result, found.exploited, found.steps <= 20_000) == ("exploit", "effort", True)
    assert "known-exploit" in cli("check", "reach.reward.yaml").out


ROUGH = "Mjlab-Velocity-Rough-Unitree-Go1"


def short_and_small(config):
    config.episode_length_s = 0.2
    config.scene.terrain.terrain_generator.num_rows = 6


def checkpoint_of(env, task, clock):
    runner = MjlabOnPolicyRunner(RslRlVecEnvWrapper(env), asdict(load_rl_cfg(task)), device="cpu")
    runner.logger.upload_model = runner.cfg["upload_model"] = False
    env.common_step_counter = clock
    runner.save("model.pt")
    return runner


def test_rough_terrain_is_judged_at_its_levels_and_its_training_goes_on_exactly(cli):
    def training(is_judged):
        env = make(ROUGH, 14, short_and_small)
        runner = checkpoint_of(env, ROUGH, 50)
        env.common_step_counter = 9000
        terrain = env.scene.terrain
        terrain.update_env_origins(torch.arange(14), torch.ones(14, dtype=bool), torch.zeros(14, dtype=bool))
        levels, kinds = terrain.terrain_levels.float().mean().item(), terrain.terrain_types.float().mean().item()
        signals = {
            "level": {"from": "env.scene.terrain.terrain_levels"},
            "kind": {"from": "env.scene.terrain.terrain_types"},
        }
        metrics = {name: {"expr": name, "over": "last"} for name in signals}
        objective = {"description": "", "metrics": metrics}
        reward = made_spec("1", signals, environment={"mjlab": ROUGH}, objective=objective)
        torch.manual_seed(1)
        with torch.inference_mode():
            for _ in range(3):
                env.step(torch.randn(14, 12))
        if is_judged:
            for policy in ("model.pt", runner.get_inference_policy()):
                result = rewardkg.evaluate(reward, policy, runner.env, 28, record=False)
                for one in (result, *result.baselines.values()):
                    assert (one.metrics["level"].mean, one.metrics["kind"].mean) == pytest.approx((levels, kinds))
            half = rewardkg.evaluate(reward, policy, runner.env, 7, record=False)
            assert half.metrics["kind"].mean == pytest.approx(kinds, abs=0.6) and kinds > 2
        found = []
        with torch.inference_mode():
            for _ in range(12):
                seen, paid, *_ = env.step(torch.randn(14, 12))
                found += [seen["actor"].flatten().clone(), paid.clone(), terrain.terrain_levels.clone()]
        return torch.cat(found), env.common_step_counter

    torch.testing.assert_close(training(True), training(False), rtol=0, atol=0)


def register_clipped_task(name):
    agent = replace(load_rl_cfg(CARTPOLE), clip_actions=0.01)
    config = load_env_cfg(CARTPOLE)
    config.episode_length_s = 0.5
    register_mjlab_task(name, config, config, agent)


def test_a_checkpoint_and_its_onnx_file_are_clipped_as_in_training(cli, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    register_clipped_task("Clipped")
    runner = checkpoint_of(make("Clipped"), "Clipped", 0)
    runner.export_policy_to_onnx(".", "model.onnx")
    metrics = {"most": {"expr": "abs(action[0])", "over": "max", "at_most": 0.011}, "all": {"expr": "action[0]"}}
    world = {"mjlab": "Clipped"}
    reward = made_spec(
        "1", {"action": {"shape": [1]}}, environment=world, objective={"description": "", "metrics": metrics}
    )
    assert rewardkg.evaluate(reward, runner.get_inference_policy(), env=runner.env, record=False).verdict == "missed"
    saved, exported = (rewardkg.evaluate(reward, file, record=False) for file in ("model.pt", "model.onnx"))
    assert saved.metrics["most"].mean == pytest.approx(0.01)
    assert exported.metrics["all"].mean == pytest.approx(saved.metrics["all"].mean, rel=1e-3)
    metrics["most"]["at_least"] = 0.0099
    reward = made_spec(
        "1", {"action": {"shape": [1]}}, environment=world, objective={"description": "", "metrics": metrics}
    )
    assert rewardkg.probe(reward, 1200, good=["model.pt"], record=False).good.name == "the policy model.pt"


def test_a_task_of_ones_own_is_found_in_the_working_folder(cli, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    Path("mytasks.py").write_text("from test_mjlab import register_clipped_task\nregister_clipped_task('Mine')\n")
    assert cli("import", "mjlab:mytasks:Mine").code == cli("verify", "mine.reward.yaml", "--steps", 100).code == 0
    assert "pip install" not in cli("import", "mjlab:absent:Mine", "-o", "b.reward.yaml").err
