"""`Lab-Cart-Goal`: mjlab's cart must keep its pole up, and go to a commanded place."""

from dataclasses import dataclass

import torch
from mjlab.envs import mdp
from mjlab.managers import RewardTermCfg, TerminationTermCfg
from mjlab.managers.command_manager import CommandTerm, CommandTermCfg
from mjlab.managers.metrics_manager import MetricsTermCfg
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.tasks.cartpole.cartpole_env_cfg import cartpole_balance_env_cfg, cartpole_ppo_runner_cfg
from mjlab.tasks.registry import register_mjlab_task

TASK = "Lab-Cart-Goal"


class Goal(CommandTerm):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.x = torch.zeros(self.num_envs, 1, device=self.device)

    @property
    def command(self):
        return self.x

    def _update_metrics(self):
        pass

    def _update_command(self, *_, **__):
        pass

    def _resample_command(self, env_ids):
        self.x[env_ids] = torch.rand(len(env_ids), 1) * 2 - 1


@dataclass(kw_only=True)
class GoalCfg(CommandTermCfg):
    def build(self, env):
        return Goal(self, env)


def miss(env):
    return (env.scene["cartpole"].data.joint_pos[:, 0] - env.command_manager.get_command("goal")[:, 0]).abs()


def track(env):
    return torch.exp(-torch.square(miss(env)) / 0.5**2)


def up(env):
    return torch.cos(env.scene["cartpole"].data.joint_pos[:, 1])


def effort(env):
    return env.action_manager.action.square().sum(dim=1)


def fell(env):
    return env.scene["cartpole"].data.joint_pos[:, 1].abs() > 0.8


def config():
    made = cartpole_balance_env_cfg()
    made.episode_length_s, made.decimation, made.sim.mujoco.timestep = 5.0, 2, 0.025
    made.commands = {"goal": GoalCfg(resampling_time_range=(100.0, 100.0))}
    for group in made.observations.values():
        group.terms["goal"] = ObservationTermCfg(func=mdp.generated_commands, params={"command_name": "goal"})
    made.terminations["fell"] = TerminationTermCfg(func=fell)
    made.rewards = {
        "track": RewardTermCfg(func=track, weight=2.0),
        "up": RewardTermCfg(func=up, weight=1.0),
        "effort": RewardTermCfg(func=effort, weight=-0.05),
        "action_rate": RewardTermCfg(func=mdp.action_rate_l2, weight=-0.01),
    }
    made.metrics = {"miss": MetricsTermCfg(func=miss, reduce="last")}
    return made


register_mjlab_task(TASK, config(), config(), cartpole_ppo_runner_cfg())
