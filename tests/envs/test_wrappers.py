import contextlib
import functools
import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from support import spec

import rewardkg


class Approach(gymnasium.Env):
    """The distance starts at 2, and is 0.1 on the last step."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        d=spaces.Box(0, 2, (1,), float), pair=spaces.Tuple([spaces.Discrete(9), spaces.Box(0, 9, (2, 2), float)])
    )

    def __init__(self, length=3):
        self.length = length

    def observe(self):
        self.data = SimpleNamespace(ticks=np.array([self.t, 2 * self.t]))
        return {
            "d": np.array([0.1 if self.t == self.length else 2 - self.t / 10]),
            "pair": (self.t, np.full((2, 2), float(self.t))),
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {"t": 0}

    def step(self, action):
        self.t += 1
        action[:] = 0
        info = {"t": self.t, "more": {"listed": [self.t, 1], "flag": np.bool_(True)}}
        return self.observe(), 7.0, self.t == self.length, False, info


SIGNALS = {
    "d": {"from": "obs.d[0]"},
    "count": {"from": "obs.pair[0]"},
    "row": {"from": "obs.pair[1][0, :]", "shape": [2]},
    "t": {"from": "info.t"},
    "listed": {"from": "info.more.listed[0]"},
    "flag": {"from": "info['more'].flag"},
    "push": {"from": "action", "shape": [2]},
    "own": {"from": "reward"},
    "ticks": {"from": "env.data.ticks[1]"},
}
LENGTHS = (2, 3, 5)


def paid_by_episode(env, steps=14):
    """For each environment, the rewards of its finished episodes, by the rules of its autoreset mode."""
    mode, episodes, current = env.unwrapped.autoreset_mode, [[], [], []], [[], [], []]
    env.reset(seed=0)
    ended = np.zeros(3, bool)
    for _ in range(steps):
        obs, rewards, terminated, truncated, info = env.step(np.ones((3, 2), np.float32))
        idle = ended & (mode is AutoresetMode.NEXT_STEP)
        ended = terminated | truncated
        assert not (rewards[idle].any() or ended[idle].any())
        assert sum(info["reward_terms"].values()) == pytest.approx(rewards)
        restarted = idle | (ended & (mode is AutoresetMode.SAME_STEP))
        assert np.array_equal(obs["pair"][0] == 0, restarted)
        assert np.array_equal(info["t"], obs["pair"][0])
        for i in np.flatnonzero(~idle):
            current[i].append(round(rewards[i], 9))
            if ended[i]:
                if mode is AutoresetMode.SAME_STEP:
                    assert info["final_obs"][i]["pair"][0] == info["final_info"]["t"][i] == len(current[i])
                episodes[i], current[i] = [*episodes[i], current[i]], []
        if mode is AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    env.close()
    assert all(len(done) > 1 and all(episode == done[0] for episode in done) for done in episodes)
    return [done[0] for done in episodes]


def batch(reward, mode, kind=SyncVectorEnv):
    return rewardkg.wrap(kind([functools.partial(Approach, length) for length in LENGTHS], autoreset_mode=mode), reward)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_last_step_is_scored_before_the_autoreset(mode):
    assert paid_by_episode(batch(spec("-d", SIGNALS), mode)) == [
        [-1.9, -0.1],
        [-1.9, -1.8, -0.1],
        [-1.9, -1.8, -1.7, -1.6, -0.1],
    ]


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_form_of_from_and_no_state_leaks_between_episodes(mode, kind):
    ticks = "2" if mode is AutoresetMode.SAME_STEP else "ticks - prev(ticks)"
    text = (
        f"(count - prev(count)) / (t - prev(t)) + sum(row) / listed + flag + sum(push - prev(push)) + own + {ticks} + m"
    )
    reward = spec(text, SIGNALS, memory={"m": {"update": "m + 100"}})
    assert paid_by_episode(batch(reward, mode, kind)) == [[15, 113, 213, 313, 413][:length] for length in LENGTHS]


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "stop", [{"endings": {"e": {"when": "t == 2"}}}, {"environment": {"max_steps": 2, "time_limit": "truncate"}}]
)
def test_an_episode_that_only_the_spec_ends_is_reset_too(mode, kind, stop):
    assert paid_by_episode(batch(spec("10 * t + prev(t)", SIGNALS, **stop), mode, kind)) == [[10, 21]] * 3


def test_a_single_environment_reads_the_same():
    env = rewardkg.wrap(
        Approach(),
        spec(
            "ticks + sum(push) + sum(row) + listed + flag + own - d", SIGNALS, constraints={"c": {"require": "t < 1"}}
        ),
    )
    env.reset()
    _, reward, terminated, truncated, info = env.step(np.ones(2))
    assert (reward, terminated, truncated) == (pytest.approx(13.1), False, False)
    assert (type(reward), type(terminated), info["reward_terms"], info["reward_violations"]) == (
        float,
        bool,
        {"r": reward},
        {"c": True},
    )


def test_attributes_are_refused_under_same_step_autoreset():
    with pytest.raises(rewardkg.RewardError, match=r"`ticks`.*same-step"):
        batch(spec("ticks", SIGNALS), AutoresetMode.SAME_STEP)


def test_a_batch_that_cannot_reset_one_environment_is_refused_when_that_is_needed():
    env = rewardkg.wrap(
        gymnasium.make_vec("CartPole-v1", 4), spec("1", {"x": {"from": "obs[0]"}}, endings={"e": {"when": "x > 0"}})
    )
    env.reset(seed=0)
    with pytest.raises(rewardkg.RewardError, match="cannot reset some environments alone"):
        for _ in range(3):
            env.step(np.ones(4, int))


@pytest.mark.parametrize("make", [gymnasium.make, functools.partial(gymnasium.make_vec, num_envs=2)])
@pytest.mark.parametrize(
    ("signal", "words"),
    [
        ({"from": "obs[3]"}, "outside its shape"),
        ({"from": "obs[1:9]", "shape": [2]}, "outside its shape"),
        ({"from": "obs"}, r"has shape \[3\]"),
        ({"from": "action"}, r"has shape \[1\]"),
        ({"from": "obs.angle"}, "no key `angle`"),
        ({}, "no `from`"),
    ],
)
def test_a_spec_that_does_not_fit_fails_at_once(make, signal, words):
    with pytest.raises(rewardkg.RewardError, match=f"signal `x`.*{words}"):
        rewardkg.wrap(make("Pendulum-v1"), spec("sum(x)", {"x": signal}))


@pytest.mark.parametrize(
    ("origin", "words"), [("info.tt", "did you mean `t`"), ("env.dta", "no attribute"), ("env.close", "numbers")]
)
def test_what_only_a_step_can_show_is_named_then(origin, words):
    env = rewardkg.wrap(Approach(), spec("x", {"x": {"from": origin}}))
    env.reset()
    with pytest.raises(rewardkg.RewardError, match=f"signal `x`.*{words}"):
        env.step(np.ones(2))


def test_a_signal_that_a_reset_lacks_is_named():
    with pytest.raises(rewardkg.RewardError, match=r"`listed`.*`initial`"):
        rewardkg.wrap(Approach(), spec("prev(listed)", SIGNALS)).reset()


def test_a_term_that_is_not_finite_names_its_environment():
    with pytest.raises(rewardkg.RewardError, match="`r` is inf in environment 0"):
        paid_by_episode(batch(spec("1 / (d > 1)", SIGNALS), AutoresetMode.NEXT_STEP))


@pytest.mark.filterwarnings("ignore")
def test_a_wrapped_environment_passes_check_env_and_pickles():
    env = rewardkg.wrap(gymnasium.make("Pendulum-v1"), "pendulum-v1")
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    env.step(np.ones(1))
    assert pickle.loads(pickle.dumps(env)).step(np.ones(1))[1] == env.step(np.ones(1))[1]


@pytest.mark.slow
def test_stable_baselines3_learns_from_the_spec_and_not_from_the_simulator():
    from stable_baselines3 import PPO

    push_right = spec("a", {"a": {"from": "action"}}, gamma=0.5)
    model = PPO("MlpPolicy", rewardkg.wrap(gymnasium.make("CartPole-v1"), push_right), n_steps=256, gamma=0.5, seed=0)
    observations = np.random.default_rng(0).normal(0, 0.05, (200, 4))
    assert model.learn(2048).predict(observations)[0].mean() > 0.8


def test_a_reset_that_an_async_worker_would_repeat_is_refused():
    reward, kind = (
        spec("t", SIGNALS, endings={"e": {"when": "t == 2"}}),
        functools.partial(AsyncVectorEnv, shared_memory=False),
    )
    with contextlib.closing(batch(reward, AutoresetMode.NEXT_STEP, kind)) as env:
        env.reset()
        with pytest.raises(rewardkg.RewardError, match="shared_memory=True"):
            for _ in range(3):
                env.step(np.ones((3, 2)))
