"""An mjlab task in a package of the user's own, which they go on editing. `make test-mjlab` runs this."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mjlab.envs import ManagerBasedRlEnv
from projects import edit, is_stale, synced, weights, write_objective
from teams import git

import rewardkg
from rewardkg.integrations.mjlab import attach, evaluate, import_reward

SPEC = Path("lab.reward.yaml")
TERMS = """\
import torch


def track(env, std):
    return torch.exp(-torch.square(env.scene["cartpole"].data.joint_pos[:, 0]) / std**2)


def upright(env):
    return torch.cos(env.scene["cartpole"].data.joint_pos[:, 1])


def effort(env):
    return env.action_manager.action.square().sum(dim=1)


def lean(env, gain):
    return gain * env.scene["cartpole"].data.joint_pos[:, 1].abs()


def spread(env):
    return torch.linalg.svdvals(env.scene["cartpole"].data.joint_vel[:, None])[:, 0]
"""
TASK = """\
from mjlab.envs import mdp
from mjlab.managers import CurriculumTermCfg, RewardTermCfg
from mjlab.tasks.cartpole.cartpole_env_cfg import cartpole_balance_env_cfg, cartpole_ppo_runner_cfg
from mjlab.tasks.registry import register_mjlab_task

from . import terms


def config():
    cfg = cartpole_balance_env_cfg()
    cfg.episode_length_s = 0.5
    cfg.rewards = {
        "track": RewardTermCfg(func=terms.track, weight=2.0, params={"std": 0.5}),
        "up": RewardTermCfg(func=terms.upright, weight=1.0),
        "effort": RewardTermCfg(func=terms.effort, weight=-0.05),
        "rate": RewardTermCfg(func=mdp.action_rate_l2, weight=-0.1),
        "spread": RewardTermCfg(func=terms.spread, weight=-0.2),
    }
    stages = [{"step": 0, "weight": -0.01}, {"step": 24, "weight": -0.5}]
    params = {"reward_name": "rate", "stages": stages}
    cfg.curriculum["smooth"] = CurriculumTermCfg(func=mdp.reward_curriculum, params=params)
    return cfg


def other():
    return cartpole_balance_env_cfg()


register_mjlab_task(task_id="Lab-ID", env_cfg=config(), play_env_cfg=config(), rl_cfg=cartpole_ppo_runner_cfg())
register_mjlab_task(task_id="Other-ID", env_cfg=other(), play_env_cfg=other(), rl_cfg=cartpole_ppo_runner_cfg())
"""
OBJECTIVE = """\
# Ours.
objective:
  description: Stay in the middle.
  metrics:
    offset: {expr: "abs(cartpole_joint_pos[0])", over: mean, at_most: 0.2}   # metres
"""


@pytest.fixture
def lab(cli, own_modules, tmp_path):
    """The registry is the process's, so each test has ids of its own. Gives the task's."""
    Path("lab").mkdir()
    Path("lab/terms.py").write_text(TERMS)
    Path("lab/__init__.py").write_text(TASK.replace("-ID", f"-{tmp_path.name}"))
    sys.path.append(str(tmp_path))
    return f"lab:Lab-{tmp_path.name}"


def make(change=lambda config: None):
    config = importlib.import_module("lab").config()
    config.scene.num_envs, config.seed = 4, 0
    change(config)
    return ManagerBasedRlEnv(config, "cpu")


def test_a_week_of_one_project(cli, lab):
    assert cli("import", f"mjlab:{lab}", "-o", SPEC).code == 0
    write_objective(SPEC, OBJECTIVE)
    mine = [OBJECTIVE, "  # Keeps it central.\n", "sign: bonus}  # ours\n"]
    text = SPEC.read_text()
    line = next(line for line in text.splitlines(keepends=True) if line.startswith("  track: {"))
    SPEC.write_text(text.replace(line, f"{mine[1]}{line[:-2]}, {mine[2]}"))

    def after(file, *replacements):
        """Each `sync` compares the code's formulas with the simulator, and what it keeps differs from those."""
        edit(file, *replacements)
        assert is_stale(SPEC)
        result = synced(cli, file=SPEC)
        assert (result["code"], result["kept"], result["conflicts"], is_stale(SPEC)) == (0, [], [], False)
        assert [text for text in mine if text not in SPEC.read_text()] == []
        return sorted(result["changed"])

    config = "lab/__init__.py"
    edit(config, "    return cartpole_balance_env_cfg()", "    return cartpole_balance_env_cfg(play=True)")
    assert not is_stale(SPEC)
    assert after(config, "weight=-0.05", "weight=-20") == ["effort"]
    added = '"lean": RewardTermCfg(func=terms.lean, weight=-0.5, params={"gain": 3.0}),\n        "up"'
    assert after(config, '"up"', added) == ["lean", "lean_gain"]
    assert after(config, '"track"', '"centre"') == ["centre", "centre_std"]
    assert after(config, '"up": RewardTermCfg(func=terms.upright, weight=1.0),', "") == ["up"]
    Path("old.yaml").write_bytes(SPEC.read_bytes())
    Path("lab/terms.py").rename("lab/pay.py")
    assert after(config, "import terms", "import pay as terms") == []
    assert after("lab/pay.py", "return torch.linalg", "return -100 * torch.linalg") == ["spread"]
    assert rewardkg.diff("old.yaml", SPEC).change == "objective"

    edit(SPEC, "weight: -20", "weight: -0.3", "centre_std: 0.5", "centre_std: 0.25")
    git("init")
    subprocess.run(["git", "apply"], input=cli("sync", SPEC, "--format", "patch").out.encode(), check=True)
    assert 'weight=2.0, params={"std": 0.25}' in Path(config).read_text() and "weight=-0.3)" in Path(config).read_text()
    assert after(config) == []
    assert subprocess.run([sys.executable, "-B", "-m", "rewardkg", "verify", SPEC], check=False).returncode == 0


def test_a_staged_weight_is_a_schedule_that_pays_as_the_task_does(lab):
    with pytest.warns(UserWarning):
        spec = import_reward(make())
    assert spec.base["rate"].weight == rewardkg.Schedule(schedule={0: -0.01, 1: -0.5}, steps=24)
    fixed = spec.model_copy(
        update={"base": {**spec.base, "rate": spec.base["rate"].model_copy(update={"weight": -0.01})}}
    )

    def paid(spec, mode="replace", attached_at=0):
        env, found = make(), []
        for step in range(45):
            if spec and step == attached_at:
                attachment = attach(env, spec, mode)
            if step == 0:
                env.reset()
            found.append(env.step(torch.full((4, 1), (-1.0) ** step))[1].clone())
        assert mode == "replace" or attachment.report().ok
        return torch.stack(found[:26] + found[27:])  # a spec that joins an episode has not seen the action before

    own = paid(None)
    for arguments in ((spec,), (spec, "shadow"), (spec, "replace", 26), (fixed,)):
        torch.testing.assert_close(paid(*arguments), own, rtol=1e-5, atol=1e-6)


def test_a_stale_spec_is_neither_paid_nor_judged(cli, lab):
    with pytest.warns(UserWarning):
        rewardkg.save(import_reward(env := make(), lab), SPEC)
    by_a_script = make(lambda config: setattr(config.rewards["effort"], "weight", -20))
    with pytest.raises(rewardkg.InvalidReward, match=r"`effort`.*sync"):
        attach(by_a_script, SPEC, "replace")
    assert (rewardkg.sync(SPEC, by_a_script).changed, weights(SPEC)["effort"]) == (["effort"], -20)
    attach(by_a_script, SPEC, "replace")

    edit("lab/terms.py", "torch.cos", "-torch.cos")
    for call in (lambda: attach(env, SPEC, "replace"), lambda: evaluate(env, SPEC, lambda obs: torch.zeros(4, 1))):
        with pytest.raises(rewardkg.InvalidReward, match=r"`upright` in lab/terms\.py was edited"):
            call()
    attach(env, SPEC, "shadow").detach()
    edit(SPEC, "return:", "allow: {stale-import: The spec is the source now.}\nreturn:")
    attach(env, SPEC, "replace")
