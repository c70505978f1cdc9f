import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import rewardkg

ID = "rewardkg/Quadruped-v0"


@pytest.mark.filterwarnings("ignore:.*Box observation space m")
def test_it_passes_check_env():
    check_env(gymnasium.make(ID).unwrapped)


@pytest.mark.parametrize("imports", ["rewardkg, gymnasium", "gymnasium, rewardkg"])
def test_it_is_registered_in_either_order_of_import(imports):
    subprocess.run([sys.executable, "-c", f"import {imports}; gymnasium.spec({ID!r})"], check=True)


def test_standing_still_collects_the_published_sum():
    env = rewardkg.wrap(gymnasium.make(ID), "quadruped-shaped")
    env.reset(seed=0)
    steps = [env.step(np.zeros(8)) for _ in range(500)]
    assert sum(step[1] for step in steps) == pytest.approx(199.4, abs=0.4)
    assert steps[-1][4]["x"] == pytest.approx(-0.01, abs=0.01)
    assert [step[2] or step[3] for step in steps] == [False] * 499 + [True]


def test_the_observation_is_of_the_state_after_the_step():
    env = gymnasium.make(ID).unwrapped
    env.reset(seed=0)
    for _ in range(20):
        observation, *_ = env.step(np.array([1, -1, -1, 1, 1, 1, 0, 0]))
    mujoco.mj_forward(env.model, env.data)
    torso = env.data.body("torso")
    assert observation[16:20] == pytest.approx([torso.xpos[2], *torso.xmat.reshape(3, 3)[:, 2]])
    assert env.model.body_mass.sum() == pytest.approx(5.2)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_batch_equals_single_robots_bit_for_bit(mode):
    native = gymnasium.make_vec(ID, 3, autoreset_mode=mode, max_episode_steps=60)
    singles = gymnasium.make_vec(ID, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=60)
    assert data_equivalence(native.reset(seed=3), singles.reset(seed=3), exact=True)
    actions, falls = np.array([[0] * 8, [1, -1] * 4, [-1, -1, 1, 1] * 2], float), 0
    for _ in range(130):
        result = native.step(actions)
        assert data_equivalence(result, singles.step(actions), exact=True)
        falls += result[2].sum()
        if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            assert data_equivalence(
                *(env.reset(options={"reset_mask": ended}) for env in (native, singles)), exact=True
            )
    assert falls
