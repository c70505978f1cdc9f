"""Steps a second of training, beside bare physics and Stable-Baselines3. Takes about four minutes."""

import contextlib
import time

import gymnasium
import numpy as np
import torch
from mujoco.batch import Batch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from targets import figure, finish

import rewardkg
from rewardkg.common.registration import QUADRUPED
from rewardkg.envs.quadruped import SUBSTEPS, load_model
from rewardkg.training.ppo.trainer import Settings, Trainer

SPEC, SETTINGS, STEPS = rewardkg.load("quadruped-shaped"), Settings(), 400_000
ROLLOUT, ROLLOUTS_A_TURN = SETTINGS.environments * SETTINGS.rollout_steps, 7


def shaped_by_hand(observation, action):
    """Stable-Baselines3 is not charged for rewardkg's wrapper."""
    height, up_z, speed = observation[..., 16], observation[..., 19], observation[..., 20]
    return speed.clip(-1, 1) + 0.2 * up_z - 5 * (height - 0.25) ** 2 + 0.2 - 1e-3 * (action**2).sum(-1)


class OneRobot(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make(QUADRUPED, disable_env_checker=True))

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, float(shaped_by_hand(observation, action)), *rest


class BatchOfRobots(VecEnv):
    """An adapter that a keen user could write, which gives Stable-Baselines3 the same batched physics."""

    set_attr = env_method = env_is_wrapped = close = None

    def __init__(self):
        self.env = gymnasium.make_vec(QUADRUPED, SETTINGS.environments, autoreset_mode="SameStep")
        super().__init__(SETTINGS.environments, self.env.single_observation_space, self.env.single_action_space)

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    def reset(self):
        return self.env.reset(seed=0)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, _, terminated, truncated, info = self.env.step(self.actions)
        reached, infos = observations.copy(), [{} for _ in observations]
        for i in np.flatnonzero(terminated | truncated):
            reached[i] = info["final_obs"][i]
            infos[i] = {"terminal_observation": reached[i], "TimeLimit.truncated": not terminated[i]}
        return observations, shaped_by_hand(reached, self.actions), terminated | truncated, infos


def stable_baselines(env):
    return PPO(
        "MlpPolicy",
        VecNormalize(env, gamma=SPEC.return_.gamma),
        learning_rate=SETTINGS.first_learning_rate,
        n_steps=SETTINGS.rollout_steps,
        batch_size=ROLLOUT // SETTINGS.minibatches,
        n_epochs=SETTINGS.epochs,
        gamma=SPEC.return_.gamma,
        gae_lambda=SETTINGS.gae_lambda,
        policy_kwargs={"log_std_init": SETTINGS.first_log_std},
        seed=0,
        device="cpu",
    )


def main():
    """They take turns, so that a slow spell of the machine falls on all. No one's setting up is timed.

    Bare physics repeats the very steps that training took.
    """
    seconds = dict.fromkeys(("rewardkg", "bare physics", "SB3", "SB3 on the batch"), 0.0)

    @contextlib.contextmanager
    def timed(name):
        started = time.perf_counter()
        yield
        seconds[name] += time.perf_counter() - started

    rivals = {
        "SB3": stable_baselines(DummyVecEnv([OneRobot] * SETTINGS.environments)),
        "SB3 on the batch": stable_baselines(BatchOfRobots()),
    }
    bare, states, total = Batch(load_model(), SETTINGS.environments), [], SETTINGS.whole_rollouts(STEPS)
    trainer = Trainer(SPEC, 0, SETTINGS)
    physics, rollouts = trainer.env.unwrapped.data, trainer.run(total)
    step = physics.step
    physics.step = lambda **options: (states.append(physics.state.copy()), step(**options))
    for _ in range(total // ROLLOUT // ROLLOUTS_A_TURN):
        with timed("rewardkg"):
            for _ in range(ROLLOUTS_A_TURN):
                next(rollouts)
        with timed("bare physics"):
            for state in states:
                bare.state[:] = state
                bare.step(nstep=SUBSTEPS)
        states.clear()
        for name, rival in rivals.items():
            with timed(name):
                rival.learn(ROLLOUT * ROLLOUTS_A_TURN, reset_num_timesteps=False)
    assert trainer.done == total == rivals["SB3"].num_timesteps

    print(", ".join(f"{name} {total / taken:,.0f}" for name, taken in seconds.items()), "steps a second")
    ours = seconds["rewardkg"]
    figure("speed of training / bare mujoco.batch", seconds["bare physics"] / ours, at_least=0.5)
    figure("speed of training / Stable-Baselines3, same physics", seconds["SB3 on the batch"] / ours, at_least=3)
    print(f"speed of training / Stable-Baselines3 on serial physics: {seconds['SB3'] / ours:.2f}")
    figure(
        "metres walked", rewardkg.evaluate(SPEC, trainer.policy.act, record=False).metrics["distance"].mean, at_least=10
    )
    finish()


if __name__ == "__main__":
    torch.set_num_threads(1)  # the faster for Stable-Baselines3 too
    main()
