"""The task of examples/mjlab-rsl-rl, with a runner and a spec for it."""

from dataclasses import asdict

from cart_task import TASK, config
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks.cartpole.cartpole_env_cfg import cartpole_ppo_runner_cfg

import rewardkg
from rewardkg.integrations.mjlab import import_reward


def make(count):
    made = config()
    made.scene.num_envs, made.seed = count, 0
    return RslRlVecEnvWrapper(ManagerBasedRlEnv(made, "cpu"))


def runner_for(env, folder="logs", save_interval=1000):
    agent = cartpole_ppo_runner_cfg()
    agent.logger, agent.upload_model, agent.save_interval = "tensorboard", False, save_interval
    return MjlabOnPolicyRunner(env, asdict(agent), folder, "cpu")


def spec_for(env, effort_weight):
    data = import_reward(env, f"cart_task:{TASK}").model_dump()
    data["objective"]["metrics"]["miss"]["at_most"] = 0.25
    data["base"]["effort"]["weight"] = effort_weight
    data["constraints"] = {"on_track": {"require": f"{data['objective']['metrics']['miss']['expr']} < 4"}}
    return rewardkg.RewardSpec.model_validate(data)
