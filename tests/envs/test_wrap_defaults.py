"""`wrap` pays the right reward, or refuses: inner wrappers, schedules and clocks."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import PendulumEnv
from support import spec

import rewardkg

ONE = np.float32(1)


class Halved(gymnasium.Wrapper):
    def step(self, action):
        obs, *rest = self.env.step(action)
        return obs / 2, *rest


class SlyTimeLimit(wrappers.TimeLimit):
    def __init__(self, env):
        super().__init__(env, 1000)

    def step(self, action):
        return super().step(action / 2)


class Labelled(gymnasium.Wrapper):
    label = "it only adds an attribute"


CHANGING = {
    "RescaleObservation": lambda env: wrappers.RescaleObservation(env, -ONE, ONE),
    "TransformObservation": lambda env: wrappers.TransformObservation(env, lambda obs: obs / 10, None),
    "DelayObservation": lambda env: wrappers.DelayObservation(env, 3),
    "NormalizeObservation": wrappers.NormalizeObservation,
    "RescaleAction": lambda env: wrappers.RescaleAction(env, -ONE, ONE),
    "StickyAction": lambda env: wrappers.StickyAction(env, 0.5),
    "MaxAndSkipObservation": wrappers.MaxAndSkipObservation,
    "Halved": Halved,
    "SlyTimeLimit": SlyTimeLimit,
}
HARMLESS = [Labelled, wrappers.NormalizeReward, lambda env: wrappers.ClipReward(env, -1, 0), wrappers.OrderEnforcing]


def pendulum(wrapper, mode):
    if mode == "single":
        return wrapper(gymnasium.make("Pendulum-v1"))
    batch = gymnasium.vector.SyncVectorEnv if mode == "sync" else gymnasium.vector.AsyncVectorEnv
    return batch([lambda: wrapper(gymnasium.make("Pendulum-v1"))])


def paid(env, steps=50):
    env.reset(seed=0)
    total = sum(np.sum(env.step(np.ones(env.action_space.shape, np.float32))[1]) for _ in range(steps))
    env.close()
    return total


@pytest.mark.parametrize("mode", ["single", "sync", "async"])
@pytest.mark.parametrize("name", CHANGING)
def test_a_wrapper_that_may_change_a_signal_is_refused(name, mode):
    env = pendulum(CHANGING[name], mode)
    with pytest.raises(rewardkg.RewardKGError, match=f"{name} is inside `wrap`.*as_simulator"):
        rewardkg.wrap(env, "pendulum-v1")
    env.close()


@pytest.mark.parametrize("mode", ["single", "sync", "async"])
@pytest.mark.parametrize("wrapper", HARMLESS)
def test_behind_a_harmless_one_the_pay_is_the_tasks_own(wrapper, mode):
    own = paid(gymnasium.make("Pendulum-v1"))
    assert paid(rewardkg.wrap(pendulum(wrapper, mode), "pendulum-v1")) == pytest.approx(own, rel=1e-5)


def test_every_member_of_a_batch_is_looked_at_and_so_is_the_batch():
    makers = [lambda: gymnasium.make("Pendulum-v1"), lambda: Halved(gymnasium.make("Pendulum-v1"))]
    rescaled = wrappers.vector.RescaleObservation(gymnasium.make_vec("Pendulum-v1", 1, "sync"), -ONE, ONE)
    for env in (gymnasium.vector.SyncVectorEnv(makers), gymnasium.vector.AsyncVectorEnv(makers), rescaled):
        with pytest.raises(rewardkg.RewardKGError, match="is inside `wrap`"):
            rewardkg.wrap(env, "pendulum-v1")
        env.close()


def test_wrappers_that_are_part_of_the_task_are_accepted(monkeypatch):
    reward = spec("w", {"w": {"from": "obs[2]"}})
    half = paid(rewardkg.wrap(gymnasium.make("Pendulum-v1"), reward)) / 2
    task = gymnasium.envs.registration.EnvSpec("Halved-v0", lambda: Halved(PendulumEnv()))
    monkeypatch.setitem(gymnasium.registry, task.id, task)
    vouched = rewardkg.as_simulator(wrappers.RecordEpisodeStatistics(Halved(gymnasium.make("Pendulum-v1"))))
    assert [paid(rewardkg.wrap(env, reward)) for env in (gymnasium.make(task.id), vouched)] == pytest.approx([half] * 2)
    for env in (gymnasium.make(task.id), rewardkg.as_simulator(PendulumEnv())):
        with pytest.raises(rewardkg.RewardKGError, match="Halved is inside"):
            rewardkg.wrap(Halved(env), reward)


def rising():
    return spec(base={"t": {"expr": "1", "weight": {"schedule": {0: 0, 0.25: 2, 0.5: 4, 0.75: 6, 1: 8}}}})


@pytest.mark.parametrize("make", [gymnasium.make, lambda task: gymnasium.make_vec(task, 2, "sync")])
def test_a_schedule_runs_or_asks_how_long_training_is(make):
    outer = wrappers.ClipReward if make is gymnasium.make else wrappers.vector.ClipReward
    env = outer(rewardkg.wrap(make("Pendulum-v1"), rising()), -9, 9)
    env.progress = 0.5  # it never reaches ours
    with pytest.raises(rewardkg.RewardKGError, match="total_steps"):
        paid(env)

    count = getattr(env, "num_envs", 1)
    env = rewardkg.wrap(make("Pendulum-v1"), rising(), total_steps=4 * count)
    assert paid(env, 6) == count * (0 + 2 + 4 + 6 + 8 + 8)
    env.progress = 0.25
    assert paid(env, 1) == paid(rewardkg.wrap(make("Pendulum-v1"), rising(), progress=0.25), 1) == count * 2


@pytest.mark.parametrize("mode", ["single", "sync", "async"])
def test_a_step_of_another_length_is_refused(mode):
    reward = spec("1", environment={"gymnasium": "Pendulum-v1", "dt": 0.1})
    env = pendulum(Labelled, mode)
    with pytest.raises(rewardkg.RewardKGError, match=r"dt is 0.1 s, but the environment's is 0.05 s"):
        rewardkg.wrap(env, reward)
    env.close()
    assert paid(rewardkg.wrap(rewardkg.as_simulator(pendulum(Labelled, mode)), reward), 3) == 3
    with pytest.raises(rewardkg.RewardKGError, match=r"dt is 0\.1 s"):
        rewardkg.evaluate(reward, lambda obs: np.zeros((len(obs), 1)), record=False)


def test_the_specs_time_limit_holds_in_other_processes():
    reward = spec("1", environment={"max_steps": 300, "time_limit": "truncate"})
    env = rewardkg.wrap(pendulum(Labelled, "async"), reward)
    env.reset(seed=0)
    assert [env.step(np.zeros((1, 1)))[3].all() for _ in range(300)].index(True) == 299
    env.close()
