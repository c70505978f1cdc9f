from dataclasses import asdict

import torch
from cart_task import TASK
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg

from rewardkg.integrations.mjlab import attach, evaluate

device = "cuda:0" if torch.cuda.is_available() else "cpu"
config, agent = load_env_cfg(TASK), load_rl_cfg(TASK)
config.scene.num_envs, config.seed = 64, 0
agent.logger, agent.upload_model = "tensorboard", False
env = RslRlVecEnvWrapper(ManagerBasedRlEnv(config, device))

attach(env, "cart.reward.yaml", "replace", steer=True)  # without steer, it only watches
runner = MjlabOnPolicyRunner(env, asdict(agent), "logs", device)
runner.learn(100, init_at_random_ep_len=True)
print(evaluate(env, "cart.reward.yaml", runner.get_inference_policy()))
