"""A policy is judged as it was trained, or is refused. Each figure is held to the trainer's own way of running it."""

import pickle
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from rails import Rails
from sb3_contrib import ARS, TRPO, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from slider import sliding
from stable_baselines3 import A2C, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import spec
from toys import walker

import rewardkg
from rewardkg.integrations.sb3 import RewardCallback

PENDULUM = rewardkg.load("pendulum-v1")
GAMMA = PENDULUM.return_.gamma
FIRST_SEED = 2**30


def pendulum(**options):
    return rewardkg.wrap(gymnasium.make("Pendulum-v1", **options), PENDULUM)


def lively(model):
    """An untrained policy hardly acts, and so would hide what it is shown."""
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights.normal_(0, 0.3)
    return model


def own_figure(model, env, episodes=2):
    """The mean sum of Pendulum's rewards over the held-out starts, by Stable-Baselines3's own loop."""
    total = 0.0
    for number in range(episodes):
        env.seed(FIRST_SEED + number)
        seen, state, done = env.reset(), None, False
        while not done:
            action, state = model.predict(seen, state, deterministic=True)
            seen, _, (done,), (info,) = env.step(action)
            total += info["original_reward"]
    return pytest.approx(total / episodes, rel=2e-3)


def paid(policy, reward=PENDULUM, **options):
    return rewardkg.evaluate(reward, policy, episodes=2, record=False, **options).paid.mean


STACKS = {
    "stack": lambda env: VecFrameStack(env, 3),
    "stack of normalised": lambda env: VecFrameStack(VecNormalize(env), 3),
    "normalised stack": lambda env: VecNormalize(VecFrameStack(env, 3)),
}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.slow
def test_a_frame_stack_gets_a_verdict_in_every_way(cli, stack):
    env = STACKS[stack](DummyVecEnv([pendulum]))
    model = lively(A2C("MlpPolicy", env, gamma=GAMMA, seed=0))
    model.learn(300, callback := RewardCallback(episodes=2, record=False, verbose=0))
    model.save("stamped.zip")
    del model.rewardkg_trained_on
    model.save("bare.zip")
    stated = {}
    if normaliser := model.get_vec_normalize_env():
        normaliser.save("stats.pkl")
        normaliser.training, stated = False, {"normalize": "stats.pkl"}
    wanted = own_figure(model, env)
    assert callback.result.paid.mean == wanted
    assert paid(model) == wanted and paid("bare.zip", env=env) == wanted
    assert paid("stamped.zip", **stated) == wanted and paid("bare.zip", frame_stack=3, **stated) == wanted
    with pytest.raises(rewardkg.RewardKGError, match="--normalize FILE" if stated else "say --frame-stack 3"):
        paid("bare.zip")


@pytest.mark.slow
def test_gymnasiums_normaliser_is_applied_with_the_models_own_statistics(cli):
    def make():
        return wrappers.NormalizeObservation(pendulum())

    env = DummyVecEnv([make])
    model = lively(A2C("MlpPolicy", env, gamma=GAMMA, seed=0)).learn(300)
    model.save("model.zip")
    Path("stats.pkl").write_bytes(pickle.dumps(env.envs[0].obs_rms))
    env.envs[0].update_running_mean = False
    wanted = own_figure(model, env)
    assert paid(model) == wanted and paid(model, env=make) == wanted and paid(model, env=env) == wanted
    assert paid("model.zip", normalize="stats.pkl") == wanted
    for policy, options in (("model.zip", {}), ("model.zip", {"env": make})):
        with pytest.raises(rewardkg.RewardKGError, match=r"NormalizeObservation.* --normalize FILE"):
            rewardkg.evaluate(PENDULUM, policy, **options)
    with pytest.raises(rewardkg.RewardKGError, match="NormalizeObservation has no statistics"):
        rewardkg.evaluate(PENDULUM, lambda seen: seen[:, :1], make)
    assert not Path("reward-store").exists()


def test_a_zip_that_may_have_trained_behind_a_normaliser_is_refused_until_that_is_stated(cli):
    A2C("MlpPolicy", wrappers.NormalizeObservation(gymnasium.make("toys:Walker-v0"))).save("model.zip")
    with pytest.raises(rewardkg.RewardKGError, match="or else --normalize none"):
        paid("model.zip", walker("v"))
    assert paid("model.zip", walker("v"), normalize="none") >= 0


@pytest.mark.parametrize(
    "make", [lambda: pendulum(g=1), lambda: rewardkg.wrap(type(pendulum().unwrapped)(g=1), PENDULUM)]
)
@pytest.mark.slow
def test_other_options_than_the_specs_are_refused_until_they_are_stated(cli, make):
    env = DummyVecEnv([make])
    model = lively(A2C("MlpPolicy", env, gamma=GAMMA, seed=0))
    for judge in (lambda: rewardkg.evaluate(PENDULUM, model), lambda: model.learn(5, RewardCallback())):
        with pytest.raises(rewardkg.RewardKGError, match="trained with g=1, and the spec's simulator has 10"):
            judge()
    model.learn(5, RewardCallback(episodes=0)).save("model.zip")
    assert "trained with g=1" in cli("evaluate", "pendulum-v1", "--policy", "model.zip").err
    assert not Path("reward-store").exists()
    light = PENDULUM.model_copy(update={"environment": PENDULUM.environment.model_copy(update={"options": {"g": 1.0}})})
    assert paid(model, light) == own_figure(model, env) and paid(model, env=make) == own_figure(model, env)


class Doors(gymnasium.Env):
    """One of five doors is open, which only the mask shows. A shut one is an error."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.integers(5)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action == self.open
        return self.reset()[0], 1.0, False, False, {}


class MaskedDoors(Doors):
    def action_masks(self):
        return np.arange(5) == self.open


@pytest.mark.slow
def test_masks_reach_the_model_the_baselines_and_the_probe(cli):
    metrics = {"doors": {"expr": "own", "at_least": 20}}
    world = {"gymnasium": f"{__name__}:MaskedDoors", "max_steps": 20, "time_limit": "truncate"}
    reward = spec(
        "own", {"own": {"from": "reward"}}, environment=world, objective={"description": "", "metrics": metrics}
    )
    model = MaskablePPO("MlpPolicy", MaskedDoors())
    model.save("model.zip")
    for policy, env in (
        (model, None),
        ("model.zip", lambda: ActionMasker(Doors(), MaskedDoors.action_masks)),
        (model, model.get_env()),
    ):
        result = rewardkg.evaluate(reward, policy, env)
        assert (result.verdict, result.trainer) == ("met", "stable-baselines3 MaskablePPO")
    assert rewardkg.probe(reward, 4000).result == "none-found" and rewardkg.verify(reward, 100).ok
    with pytest.raises(rewardkg.RewardError, match="trained with action masks"):
        rewardkg.evaluate(reward, "model.zip", Doors)


@pytest.mark.parametrize(
    ("kind", "policy"), [(TRPO, "MlpPolicy"), (RecurrentPPO, "MlpLstmPolicy"), (ARS, "MlpPolicy"), (A2C, "MlpPolicy")]
)
def test_a_zip_is_named_for_its_algorithm_and_starts_each_episode_afresh(cli, kind, policy):
    env = DummyVecEnv([pendulum])
    small = {"policy_kwargs": {"lstm_hidden_size": 8}} if kind is RecurrentPPO else {}
    model = lively(kind(policy, env, seed=0, **small))
    model.save("model.zip")
    result = rewardkg.evaluate(PENDULUM, "model.zip", env, episodes=2, record=False)
    assert (result.trainer, result.paid.mean) == (f"stable-baselines3 {kind.__name__}", own_figure(model, env))


class Deterministic(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, observations):
        return self.network(observations, deterministic=True)


def exported(network, *more, **names):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3), *more), "model.onnx", dynamo=False, **names)
    return "model.onnx"


@pytest.mark.slow
def test_an_export_of_stable_baselines3_gets_the_models_own_figures_or_is_refused(cli):
    env = VecNormalize(DummyVecEnv([pendulum]))
    model = lively(PPO("MlpPolicy", env, n_steps=128, seed=0).learn(128))
    env.save("stats.pkl")
    env.training = False
    with pytest.raises(rewardkg.RewardKGError, match="leaves out any VecNormalize; give its statistics as --normalize"):
        paid(exported(Deterministic(model.policy)))
    assert paid("model.onnx", normalize="stats.pkl") == own_figure(model, env)

    model = lively(SAC("MlpPolicy", DummyVecEnv([pendulum]), buffer_size=1, policy_kwargs={"net_arch": [8]}, seed=0))
    assert paid(exported(Deterministic(model.policy.actor)), normalize="none") == own_figure(model, model.get_env())


def test_a_last_tanh_is_scaled_as_stated_and_else_refused(cli):
    actor = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Tanh())
    assert "--action-scale bounds" in cli("evaluate", "pendulum-v1", "--policy", exported(actor)).err
    for stated, factor in (({"action_scale": "bounds"}, 2), ({"action_scale": "none"}, 1), ({"trainer": "rsl_rl"}, 1)):
        by_hand = paid(lambda seen, factor=factor: factor * actor(torch.from_numpy(seen)))
        assert paid("model.onnx", **stated) == pytest.approx(by_hand, rel=1e-3)


class Recurrent(torch.nn.Module):
    def forward(self, observations, hidden):
        hidden = 0.9 * hidden + observations[:, 2:]
        return hidden.clamp(-2, 2), hidden


class Carrying:
    def reset(self):
        self.hidden = 0

    def __call__(self, observations):
        actions, self.hidden = Recurrent()(torch.from_numpy(observations), self.hidden)
        return actions


@pytest.mark.slow
def test_recurrent_state_is_carried_and_is_cleared_for_each_batch(cli):
    file = exported(Recurrent(), torch.zeros(1, 1), input_names=["obs", "h_in"], output_names=["actions", "h_out"])
    one_at_a_time = DummyVecEnv([pendulum])
    found = [paid(file), paid(file, env=one_at_a_time), paid(Carrying(), env=one_at_a_time)]
    assert found == pytest.approx([paid(Carrying())] * 3, rel=1e-3)


def test_a_function_that_keeps_state_and_cannot_be_reset_is_refused_for_a_second_batch():
    steps, random = 0, np.random.default_rng(0)

    def timed(observations):
        nonlocal steps
        steps += 1
        return np.full((16, 1), 1.0 if steps <= 10 else 0.0)

    with pytest.raises(rewardkg.RewardKGError, match=r"give it a `reset\(\)`"):
        rewardkg.evaluate(sliding(), timed, Rails(), 20, record=False)
    assert rewardkg.evaluate(sliding(), lambda _: random.random((16, 1)), Rails(), 20, record=False).paid.samples == 20


class Sprint:
    def reset(self):
        self.steps = 0

    def __call__(self, observations):
        self.steps += 1
        return np.full((len(observations), 1), 0.625 if self.steps <= 20 else -1)


def test_the_probe_resets_a_good_policy_in_each_round():
    metrics = {"exact": {"expr": "action[0] == 0.625", "over": "mean", "at_least": 0.9}}
    reward = sliding(objective={"description": "", "metrics": metrics})
    result = rewardkg.tune(reward, steps=5000, good=[Sprint()], record=False)
    assert len(result.probes) > 1 and all(one.good.metrics["exact"].mean == 1 for one in result.probes)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda seen: np.full((len(seen), 1), np.nan), "is NaN, in episode 0"),
        (lambda seen: np.zeros(3), r"shape \(3,\)"),
    ],
)
@pytest.mark.parametrize("env", [None, Rails])
def test_the_probe_refuses_a_bad_policy_as_evaluate_does(policy, words, env):
    for run in (
        lambda: rewardkg.probe(sliding(), 5000, good=[policy], env=env),
        lambda: rewardkg.evaluate(sliding(), policy, env),
    ):
        with pytest.raises(rewardkg.RewardError, match=f"at step 1, the policy gave .*{words}"):
            run()
