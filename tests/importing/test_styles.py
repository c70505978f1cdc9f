"""The other forms that a reward takes: a sum, one environment, JAX, TorchScript, and legged_gym's class."""

import collections
import copy
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rewardkg

RANDOM = np.random.default_rng(0)


def terms_of(spec):
    return {name: (term.weight, term.expr) for name, term in spec.base.items()}


def test_a_sum_gets_the_findings_that_a_mapping_does():
    def as_a_sum(pole, v):
        alive = 1.0
        effort = abs(v)
        forgotten = np.tanh(v)  # noqa: F841
        return alive + pole**2 - 0.01 * effort

    spec = rewardkg.trace(as_a_sum, {"pole": np.ones(4), "v": np.ones(4)})
    assert terms_of(spec) == {"alive": (1, "1"), "pole_bonus": (1, "pole ** 2"), "effort": (-0.01, "abs(v)")}
    assert {one.rule for one in rewardkg.check(spec).findings} == {"unbounded-bonus", "unused-definition"}


def test_a_function_of_one_environment_has_its_branches_and_its_ending():
    def pay(position, goal, speed, radius=0.1):
        distance = np.linalg.norm(goal - position)
        reached = distance < radius
        reward = -distance * 1.0
        if reached:
            reward += 10
        return reward, reached or speed > 5

    spec = rewardkg.trace(pay, {"position": np.zeros(2), "goal": np.ones(2), "speed": 0.5})
    assert terms_of(spec) == {"distance": (-1, "norm(goal - position)"), "reached": (10, "reached")}
    assert {name: one.when for name, one in spec.environment.endings.items()} == {
        "reached": "norm(goal - position) < radius",
        "speed_limit": "speed > 5",
    }


def turns(x):
    r = 0
    for turn in range(400):
        r += np.sin(x * turn)
    return r


def doubled(x):
    for _ in range(15):
        x = np.tanh(x) + np.cos(x)
    return x


@pytest.mark.parametrize("function", [turns, doubled])
def test_a_large_formula_counts_each_part_once(function, cli):
    spec, x = rewardkg.trace(function, {"x": np.ones(3)}), RANDOM.normal(size=9)
    assert rewardkg.compile(spec).score({}, {"x": x}).total == pytest.approx(function(x))
    rewardkg.save(spec, "large.reward.yaml")
    assert cli("diff", "large.reward.yaml", "large.reward.yaml").code == 0


def test_a_formula_that_is_too_deep_says_so():
    def deep(x):
        for _ in range(400):
            x = np.sin(x)
        return x

    with pytest.warns(UserWarning, match="401 operations deep"):
        rewardkg.trace(deep, {"x": np.ones(3)})


Data = collections.namedtuple("Data", "qvel height")


def tracking(data, command, sigma=0.25):
    error = jnp.sum(jnp.square(command[:2] - data.qvel[:2]))
    push = jnp.zeros(3).at[2].set(data.height).at[0].add(command[0])
    reward = jnp.exp(-error / sigma) - 0.1 * jnp.linalg.norm(push * data.qvel)
    kept = reward
    reward += jax.lax.cond(data.height < 0.2, lambda: -5.0, lambda: 0.0)
    return reward + kept * jax.nn.sigmoid(jnp.clip(data.height, 0, 1))


@pytest.mark.parametrize(
    ("function", "rows"),
    [(tracking, ()), (jax.jit(tracking), ()), (jax.vmap(tracking), (5,)), (jax.jit(jax.vmap(tracking)), (5,))],
)
@pytest.mark.slow
def test_jax(function, rows):
    def example(*rows):
        qvel, height, command = (jnp.asarray(RANDOM.normal(size=(*rows, *shape))) for shape in ((3,), (), (3,)))
        return {"data": Data(qvel, height), "command": command}

    spec, fresh = rewardkg.trace(function, example(*rows)), example(100)
    assert not any(term.description for term in spec.base.values()) and "error" in str(spec.define) + str(
        list(spec.base)
    )
    paid = rewardkg.compile(spec).score({}, {**fresh["data"]._asdict(), "command": fresh["command"]}).total
    assert np.asarray(paid) == pytest.approx(np.asarray(jax.vmap(tracking)(**fresh)), rel=1e-4, abs=1e-5)


@torch.jit.script
def cartpole(angle: torch.Tensor, reset_buf: torch.Tensor, limit: float) -> tuple[torch.Tensor, torch.Tensor]:
    reward = 1.0 - angle * angle
    reward = torch.where(torch.abs(angle) > limit, torch.ones_like(reward) * -2.0, reward)
    return reward, torch.where(torch.abs(angle) > limit, torch.ones_like(reset_buf), reset_buf)


def test_torchscript_that_gives_a_reward_and_a_reset():
    example = {"angle": torch.zeros(4), "reset_buf": torch.zeros(4, dtype=torch.long), "limit": 1.5}
    spec, angle = rewardkg.trace(cartpole, example), torch.linspace(-3, 3, 20)
    reward = rewardkg.compile(spec)
    reward.reset()
    out, (paid, reset) = (
        reward.step({"angle": angle.numpy(), "reset_buf": np.zeros(20)}),
        cartpole(angle, torch.zeros(20), 1.5),
    )
    assert (out.total.tolist(), out.terminated.tolist()) == (pytest.approx(paid.tolist()), reset.bool().tolist())


class Legged:
    """Laid out as legged_gym's LeggedRobot is (Rudin et al., 2022)."""

    def __init__(self, size=6):
        self.num_envs, self.dt, self.max_episode_length = size, 0.02, 1000
        self.cfg = types.SimpleNamespace(sigma=0.25, only_positive_rewards=True)
        self.reward_scales = {"tracking": 0.02, "action_rate": -0.0002, "air_time": 0.02, "termination": -4.0}
        self.reward_names = [name for name in self.reward_scales if name != "termination"]
        self.reward_functions = [getattr(self, f"_reward_{name}") for name in self.reward_names]
        self.episode_sums = {name: torch.zeros(size) for name in self.reward_scales}
        self.rew_buf, self.feet_air_time = torch.zeros(size), torch.rand(size, 2)
        self.episode_length_buf, self.feet = torch.zeros(size, dtype=torch.long), torch.tensor([1, 3])
        self.last_actions = torch.zeros(size, 4)
        self.simulate()
        self.check_termination()

    def simulate(self):
        self.root_states, self.commands, self.actions = (torch.randn(self.num_envs, width) for width in (13, 3, 4))
        self.base_lin_vel = self.root_states[:, 7:10]
        self.contact_forces = torch.randn(self.num_envs, 4, 3) * 0.9 + torch.tensor([0, 0, 0.5])

    def check_termination(self):
        self.reset_buf = torch.norm(self.contact_forces[:, 0], dim=-1) > 2.5
        self.time_out_buf = self.episode_length_buf > self.max_episode_length
        self.reset_buf |= self.time_out_buf

    def reset_idx(self, env_ids):
        if len(env_ids) == 0:
            return
        self.feet_air_time[env_ids] = 0.0

    def compute_reward(self):
        self.rew_buf[:] = 0.0
        for i in range(len(self.reward_functions)):
            name = self.reward_names[i]
            rew = self.reward_functions[i]() * self.reward_scales[name]
            self.rew_buf += rew
            self.episode_sums[name] += rew
        if self.cfg.only_positive_rewards:
            self.rew_buf[:] = torch.clip(self.rew_buf[:], min=0.0)
        if "termination" in self.reward_scales:
            self.rew_buf += self._reward_termination() * self.reward_scales["termination"]

    def _reward_tracking(self):
        return torch.exp(
            -torch.sum(torch.square(self.commands[:, :2] - self.base_lin_vel[:, :2]), dim=1) / self.cfg.sigma
        )

    def _reward_action_rate(self):
        return torch.sum(torch.square(self.last_actions - self.actions), dim=1)

    def _reward_air_time(self):
        contact = self.contact_forces[:, self.feet, 2] > 1.0
        first_contact = (self.feet_air_time > 0.0) * contact
        self.feet_air_time += self.dt
        paid = torch.sum((self.feet_air_time - 0.01) * first_contact, dim=1)
        self.feet_air_time *= ~contact
        return paid

    def _reward_termination(self):
        return self.reset_buf * ~self.time_out_buf


@pytest.mark.filterwarnings("ignore:an environment does not say its gamma")
def test_legged_gyms_style():
    torch.manual_seed(0)
    env = Legged()
    before = copy.deepcopy((env.rew_buf, env.feet_air_time, env.episode_sums))
    spec = rewardkg.import_reward(env)
    torch.testing.assert_close((env.rew_buf, env.feet_air_time, env.episode_sums), before, rtol=0, atol=0)
    assert {name: term.weight for name, term in spec.base.items()} == env.reward_scales
    assert (spec.clip, spec.base["termination"].after_clip, list(spec.memory)) == ((0, None), True, ["feet_air_time"])
    assert (len(spec.environment.endings), spec.environment.max_steps, spec.parameters["sigma"].value) == (
        1,
        1000,
        0.25,
    )

    env.reset_idx(torch.arange(6))
    reward = rewardkg.compile(spec)
    reward.reset()
    for _ in range(30):
        env.last_actions = env.actions
        env.simulate()
        env.check_termination()
        env.compute_reward()
        out = reward.step({name: getattr(env, one.from_[4:]).numpy() for name, one in spec.environment.signals.items()})
        assert (out.total.tolist(), out.terminated.tolist()) == (
            pytest.approx(env.rew_buf.tolist(), abs=1e-6),
            env.reset_buf.tolist(),
        )
        env.reset_idx(ended := env.reset_buf.nonzero().flatten())
        reward.reset(mask=env.reset_buf.numpy()) if len(ended) else None
