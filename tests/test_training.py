import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import spec

import rewardkg
from rewardkg.returns import Estimate
from rewardkg.training import ppo
from rewardkg.training.evaluation import evaluate
from rewardkg.workflows.training import train_and_evaluate


def test_the_quadruped_learns_to_walk(cli):
    ran = cli("train", "quadruped-shaped", "--steps", 150_000, "--format", "json")
    result = json.loads(ran.out)
    distance = result["metrics"]["distance"]
    assert (ran.code, result["steps"], "100%" in ran.err) == (0, 151_552, True)
    assert 4 < distance["low"] <= distance["mean"] <= distance["high"]


@pytest.mark.parametrize(
    ("name", "kind", "steps", "at_least"),
    [
        ("cartpole-v1", None, 50_000, 400),
        ("cartpole-v1", "undiscounted", 50_000, 300),
        ("pendulum-v1", None, 150_000, -350),
    ],
)
def test_classic_tasks_are_learnt(name, kind, steps, at_least):
    """Acting at random is paid about 20 on CartPole and -1200 on Pendulum."""
    reward = rewardkg.load(name)
    reward = reward.model_copy(update={"return_": rewardkg.Return(kind=kind)}) if kind else reward
    assert train_and_evaluate(reward, steps, seed=0).evaluation.paid.mean > at_least


class TwoLoops(gymnasium.Env):
    """From state 0, action 1 pays 1 at once and action 2 pays 2 at the end. Either way takes four steps."""

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = {0: 1 if action == 1 else 4, 3: 0, 6: 0}.get(self.state, self.state + 1)
        return self.state, 0.0, False, False, {}


gymnasium.register("TwoLoops-v0", TwoLoops)


def two_loops(gamma, term="(s == 1) + 2 * (prev(s) == 6)", max_steps=40, **keys):
    world = {"gymnasium": "TwoLoops-v0", "max_steps": max_steps, "time_limit": "truncate"}
    return spec(term, {"s": {"from": "obs"}}, gamma=gamma, environment=world, **keys)


@pytest.mark.parametrize(("gamma", "action"), [(0.5, 1), (0.95, 2), ("average", 2)])
def test_the_specs_return_decides_what_is_learnt(gamma, action):
    policy, _ = ppo.train(two_loops(gamma), 16_000, seed=0)
    assert policy.act(np.array([0])).tolist() == [action]


def test_the_average_reward_is_estimated_from_td_errors():
    trainer = ppo.Trainer(two_loops("average", "3"), 0, ppo.Settings(environments=4))
    for _ in range(15):
        trainer.estimate(trainer.collect(0))
    assert trainer.average_reward == pytest.approx(3, abs=0.1)


def test_shaping_the_scaler_and_the_advantages_share_one_gamma_and_truncation_bootstraps():
    reward = two_loops(0.9, "1e6", max_steps=2, shaping={"p": {"potential": 10}})
    trainer = ppo.Trainer(reward, 0, ppo.Settings(environments=1, rollout_steps=4))
    rollout = trainer.collect(0)
    advantages, _ = trainer.estimate(rollout)
    paid = 1e6 + 0.9 * 10 - 10
    assert rollout.rewards.ravel().tolist() == [paid] * 4
    assert trainer.scale.moments.mean == pytest.approx(paid * (1 + 1.9) / 2, rel=1e-4)
    with torch.no_grad():
        before, final, after_reset = (
            trainer.policy.value(f).item() for f in (rollout.features[1], rollout.next_features[1], rollout.features[2])
        )
    assert final != after_reset
    assert advantages[1].item() == pytest.approx(
        paid / trainer.scale.moments.deviation + 0.9 * final - before, abs=1e-5
    )


def test_schedules_follow_training():
    seen = []
    ppo.train(
        two_loops(0.9, {"expr": 1, "weight": {"schedule": {0: 0, 0.5: 1}}}, max_steps=32),
        8192,
        0,
        on_progress=seen.append,
    )
    assert [progress.episode_reward for progress in seen] == [0, 0, 32, 32]


def test_the_same_seed_gives_the_same_policy_and_leaves_torch_as_it_was():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        ppo.train(rewardkg.load("quadruped-shaped"), 4096, seed)[0].actor[0].weight for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_metrics_are_measured_over_each_episode_apart_from_the_reward():
    metrics = {over: {"expr": "s", "over": over} for over in ("sum", "mean", "min", "max", "last")}
    reward = two_loops(
        0.5, max_steps=5, objective={"description": "", "metrics": metrics}, constraints={"low": {"require": "s < 2"}}
    )
    found = evaluate(reward, lambda observations: np.ones(len(observations), int))
    assert {name: estimate.mean for name, estimate in found.metrics.items()} == pytest.approx(
        {"sum": 7, "mean": 1.4, "min": 0, "max": 3, "last": 1}
    )
    assert (found.paid.mean, found.returns["total"].mean, found.violations["low"].mean) == (2, 1 + 0.5**4, 2)


def test_the_interval_is_students():
    assert Estimate.of([1, 2, 3]).high == pytest.approx(2 + 4.302653 / 3**0.5)
