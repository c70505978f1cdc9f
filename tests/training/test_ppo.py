import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import explained_variance
from toys import audited, trained, two_loops

import rewardkg
from rewardkg.training.ppo.network import Network
from rewardkg.training.ppo.policy import Policy
from rewardkg.training.ppo.trainer import Settings, Trainer
from rewardkg.training.ppo.update import Optimiser, actor_gradient, critic_gradient


def with_autograd(network):
    """The same network in torch's own layers, and its parameters in the order of the vector."""
    torch.manual_seed(0)
    network.vector.normal_(0, 0.2)
    parts = [
        part.clone().requires_grad_() for pair in zip(network.weights, network.biases, strict=True) for part in pair
    ]
    w0, b0, w1, b1, w2, b2 = parts
    return lambda x: (w2 @ (w1 @ (w0 @ x.T + b0).tanh() + b1).tanh() + b2).T, parts


def flat_gradient(loss, parts):
    return torch.cat([slope.flatten() for slope in torch.autograd.grad(loss, parts)])


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (3,)), spaces.Discrete(4)])
def test_the_actors_gradient_is_autograds(actions):
    policy = Policy(spaces.Box(-1, 1, (5,)), actions)
    forward, parts = with_autograd(policy.actor)
    features, advantages, drift = torch.randn(200, 5), torch.randn(200), 0.3 * torch.randn(200)
    if isinstance(actions, spaces.Box):
        parts.append(log_std := policy.actor.extra.clone().requires_grad_())
        chosen = torch.distributions.Independent(torch.distributions.Normal(forward(features), log_std.exp().T), 1)
    else:
        chosen = torch.distributions.Categorical(logits=forward(features))
    choices = chosen.sample()
    ratio = (chosen.log_prob(choices) - chosen.log_prob(choices).detach() + drift).exp()
    assert 0.2 < ((ratio - 1).abs() > 0.2).float().mean() < 0.8
    loss = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()

    choices = choices.reshape(200, -1).T
    old = policy.distribution.log_probability(policy.actor.forward(features.T)[-1], choices)[0] - drift
    actor_gradient(policy, 0.2, features.T, choices, advantages, old)
    torch.testing.assert_close(policy.actor.gradient, flat_gradient(loss, parts))


def test_the_critics_gradient_is_autograds():
    forward, parts = with_autograd(critic := Network(5, 1))
    features, targets = torch.randn(200, 5), torch.randn(200)
    critic_gradient(critic, features.T, targets)
    loss = torch.nn.functional.mse_loss(forward(features)[:, 0], targets) / 2
    torch.testing.assert_close(critic.gradient, flat_gradient(loss, parts))


def test_the_optimiser_is_adam_with_a_clipped_gradient():
    with_autograd(network := Network(2, 1))
    ours, theirs = Optimiser(network, 0.5), torch.optim.Adam([vector := copy.deepcopy(network.vector)], 0.01, eps=1e-5)
    for size in (1, 1e-4, 1):
        vector.grad = network.gradient.normal_(0, size).clone()
        torch.nn.utils.clip_grad_norm_(vector, 0.5)
        ours.step(0.01)
        theirs.step()
    torch.testing.assert_close(network.vector, vector)


def test_discrete_actions_are_sampled_from_the_softmax():
    distribution = Policy(spaces.Box(-1, 1), spaces.Discrete(3)).distribution
    choices = distribution.choose(np.log([0.1, 0.3, 0.6]) + distribution.noise(np.random.default_rng(0), (20_000, 3)))
    assert np.bincount(choices[:, 0]) / 20_000 == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


@pytest.mark.parametrize(
    ("name", "kind", "steps", "at_least"),
    [
        ("cartpole-v1", None, 50_000, 400),
        ("cartpole-v1", "undiscounted", 50_000, 300),
        ("pendulum-v1", None, 150_000, -350),
    ],
)
@pytest.mark.slow
def test_classic_tasks_are_learnt(name, kind, steps, at_least):
    """Acting at random is paid about 20 on CartPole and -1200 on Pendulum."""
    reward = rewardkg.load(name)
    reward = reward.model_copy(update={"return_": rewardkg.Return(kind=kind)}) if kind else reward
    assert audited(reward, steps).trained.paid.mean > at_least


@pytest.mark.parametrize(("gamma", "action"), [(0.5, 1), (0.95, 2), ("average", 2)])
def test_the_specs_return_decides_what_is_learnt(gamma, action):
    """Action 1 is paid 1 at once, and action 2 is paid 2 three steps later."""
    assert trained(two_loops(gamma), 16_000)[0].policy.act(np.array([0])).tolist() == [action]


def test_the_average_reward_is_estimated_from_td_errors():
    trainer = Trainer(two_loops("average", "3"), 0, Settings(environments=4))
    for _ in range(15):
        trainer.estimate(trainer.collect(0))
    assert trainer.average_reward == pytest.approx(3, abs=0.1)


def test_shaping_the_scaler_and_the_advantages_share_one_gamma_and_truncation_bootstraps():
    reward = two_loops(0.9, "1e6", max_steps=2, shaping={"p": {"potential": 10}})
    trainer = Trainer(reward, 0, Settings(environments=1, rollout_steps=4))
    rollout = trainer.collect(0)
    advantages, _ = trainer.estimate(rollout)
    paid = 1e6 + 0.9 * 10 - 10
    assert rollout.rewards.ravel().tolist() == [paid] * 4
    assert trainer.scale.moments.mean == pytest.approx(paid * (1 + 1.9) / 2, rel=1e-4)
    before, final, after_reset = (
        trainer.value(f).item() for f in (rollout.features[1], rollout.next_features[1], rollout.features[2])
    )
    assert final != after_reset
    expected = paid / trainer.scale.moments.deviation + 0.9 * final - before
    assert advantages[1].item() == pytest.approx(expected, abs=1e-5)


def test_schedules_follow_training():
    reward = two_loops(0.9, {"expr": 1, "weight": {"schedule": {0: 0, 0.5: 1}}}, max_steps=32)
    _, figures = trained(reward, 512, environments=4, rollout_steps=32)
    assert [(one["episode/paid"], one["terms/r"]) for one in figures] == [(0, 0), (0, 0), (32, 1), (32, 1)]


def test_the_figures_of_training_are_of_whole_episodes():
    counting = {"n": {"update": "n + 1"}}
    metrics = {over: {"expr": "n - 7", "over": over} for over in ("sum", "mean", "min", "max", "last")}
    reward = two_loops(0.9, "2", 5, memory=counting, objective={"description": "", "metrics": metrics})
    early, *_, late = trained(reward, 24, environments=2, rollout_steps=3, minibatches=1)[1]
    early = {key: value for key, value in early.items() if not key.startswith(("train/", "actions/"))}
    assert early == {"steps": 6, "step/paid": 2, "terms/r": 2, "weights/r": 1} | {
        f"step/metrics/{over}": -6 for over in metrics
    }
    by_episode = {key.rpartition("/")[2]: value for key, value in late.items() if key.startswith("episode/")}
    assert by_episode == {"paid": 10, "steps": 5, "sum": -25, "mean": -5, "min": -7, "max": -3, "last": -3}


def test_a_few_early_endings_do_not_stand_for_all():
    reward = two_loops(0.9, max_steps=40, endings={"won": {"when": "luck > 0.99"}})
    assert ["episode/paid" in one for one in trained(reward, 4096)[1]] == [False, True]


@pytest.mark.slow
def test_the_same_seed_gives_the_same_policy_and_leaves_torch_as_it_was():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        trained(rewardkg.load("quadruped-shaped"), 4096, seed)[0].policy.actor.vector for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_the_diagnostics_are_those_of_torchs_own_distributions():
    """The second epoch, of one minibatch, sees the networks as one epoch leaves them."""

    def updated(epochs):
        settings = Settings(environments=8, epochs=epochs, minibatches=1, first_learning_rate=0.01, clip_ratio=0.05)
        trainer = Trainer(rewardkg.load("pendulum-v1"), 0, settings)
        rollout = trainer.collect(0)
        advantages, targets = trainer.estimate(rollout)
        values = trainer.value(rollout.features)
        return trainer, rollout, advantages, targets, values, trainer.update(rollout, advantages, targets, 0)

    trainer, rollout, advantages, targets, values, _ = updated(1)
    choices, normal = torch.from_numpy(rollout.choices), torch.distributions.Normal
    old = normal(torch.from_numpy(rollout.outputs), np.exp(-0.5))
    new = normal(torch.from_numpy(trainer.policy.actor(rollout.features)), trainer.policy.actor.extra.exp().item())
    ratio = (new.log_prob(choices) - old.log_prob(choices)).exp().numpy()[..., 0]
    gains = (advantages - advantages.mean()) / advantages.std()
    expected = {
        "train/policy_loss": -np.minimum(ratio * gains, ratio.clip(0.95, 1.05) * gains).mean(),
        "train/value_loss": ((trainer.value(rollout.features) - targets) ** 2).mean() / 2,
        "train/approx_kl": (ratio - 1 - np.log(ratio)).mean(),
        "train/clip_fraction": (abs(ratio - 1) > 0.05).mean(),
        "train/explained_variance": explained_variance(values.ravel(), targets.ravel()),
        "train/learning_rate": 0.01,
    }
    assert expected["train/clip_fraction"] > 0
    assert updated(2)[-1] == pytest.approx(expected, rel=1e-3)
