from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from trolley import Trolley

import rewardkg
from rewardkg.integrations.sb3 import RewardCallback

spec = rewardkg.load("trolley.reward.yaml")
env = make_vec_env(lambda: rewardkg.wrap(Trolley(), spec), n_envs=16)
model = PPO("MlpPolicy", env, gamma=spec.return_.gamma, n_steps=64, batch_size=256, seed=0)
callback = RewardCallback(steer=True)  # without steer, it only watches
model.learn(150_000, callback)
model.save("model.zip")
