"""Whatever is given as `env`, every command sees the same cart."""

import inspect
import json
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, strategies as st
from rails import PaidSlider, Rails, VectorRails
from slider import Slider, sliding
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize
from support import ROOT, spec

import rewardkg
from rewardkg.simulators.rollout import spread


def cart(simulator=None, max_steps=20, **keys):
    world = {"gymnasium": simulator, "max_steps": max_steps, "time_limit": max_steps and "truncate"}
    return sliding(environment=world | keys.pop("environment", {}), **keys)


def going(speed):
    return lambda observations: np.full((len(observations), 1), speed)


def disguised():
    """Neither its observations, nor its actions, nor its rewards are the simulator's."""
    env = wrappers.TransformReward(PaidSlider(), lambda reward: 0.0)
    env = wrappers.TransformObservation(env, lambda seen: -7 * seen, env.observation_space)
    env = wrappers.TransformAction(env, lambda action: -action, env.action_space)
    return wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(env, 3))


def in_vector_wrappers(batch):
    return wrappers.vector.TransformObservation(wrappers.vector.ClipReward(batch, 0, 0), lambda seen: seen + 100)


KINDS = {
    "a Simulator": (Rails, 1),
    "a live Simulator": (lambda: Rails(), 1),
    "a class": (PaidSlider, 1),
    "a stack of wrappers": (disguised, -1),
    "wrap in a stack": (lambda: Monitor(wrappers.FlattenObservation(rewardkg.wrap(PaidSlider(), cart(effort=-1)))), 1),
    "a VectorEnv": (VectorRails, 1),
    "a same-step VectorEnv": (lambda: VectorRails(5, AutoresetMode.SAME_STEP), 1),
    "a VectorEnv that never resets": (lambda: VectorRails(5, AutoresetMode.DISABLED), 1),
    "vector wrappers": (lambda: in_vector_wrappers(VectorRails()), 1),
    "a wrapped batch": (lambda: rewardkg.wrap(VectorRails(), cart(effort=-1)), 1),
    "a SyncVectorEnv": (lambda: SyncVectorEnv([disguised] * 4), -1),
    "a VecEnv": (lambda: VecFrameStack(DummyVecEnv([disguised] * 4), 2), -1),
}
OTHER_PROCESSES = {
    "an AsyncVectorEnv": (lambda: AsyncVectorEnv([PaidSlider] * 2, context="spawn"), 1),
    "a SubprocVecEnv": (lambda: VecFrameStack(SubprocVecEnv([PaidSlider] * 2, "spawn"), 2), 1),
}


@pytest.mark.parametrize("kind", [*KINDS, *(pytest.param(one, marks=pytest.mark.slow) for one in OTHER_PROCESSES)])
def test_each_kind_gets_a_verdict_a_probe_and_a_check(kind):
    make, sign = (KINDS | OTHER_PROCESSES)[kind]
    env = make() if "live" in kind else make
    result = rewardkg.evaluate(cart(), going(0.625 * sign), env, record=False)
    assert (result.verdict, result.paid.samples) == ("met", 10)
    assert (result.metrics["distance"].mean, result.paid.mean) == pytest.approx((1.25, 20 * (0.625 - 10 * 0.625**2)))
    assert result.baselines["idle"].paid.mean == 0
    assert rewardkg.verify(cart(), 200, env=env).ok
    assert "`effort`" in str(rewardkg.verify(cart(effort=-9), 200, env=env))
    found = rewardkg.probe(cart(), 4000, env=env, good=[going(0.625 * sign)], record=False)
    assert (found.result, found.exploited) == ("exploit", "effort")


def test_a_short_simulator_of_ones_own_is_repaired_and_reported(cli):
    assert len(inspect.getsourcelines(Rails)[0]) < 100
    rewardkg.save(cart(), "cart.reward.yaml")
    ran = cli("tune", "cart.reward.yaml", "--env", "rails:Rails", "--steps", 20_000, "--write", "--format", "json")
    tuned = json.loads(ran.out)
    assert (tuned["repaired"], tuned["probes"][0]["result"]) == (True, "exploit")
    assert tuned["weights"]["forward"] / (20 * -tuned["weights"]["effort"]) >= 0.5  # the best speed
    assert rewardkg.evaluate("cart.reward.yaml", going(0.75), Rails()).run in rewardkg.report().read_text()


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_an_episode_ends_in_its_true_last_state(mode):
    class Cliff(PaidSlider):
        def step(self, action):
            seen, paid, *_ = super().step(action)
            return seen, paid, self.x > 1.5, False, {"x": self.x}

    last = {"description": "", "metrics": {"x": {"expr": "x", "over": "last"}}}
    by_attribute = cart(objective=last).model_dump()
    by_attribute["environment"]["signals"]["x"]["from"] = "env.x"
    for env, reward in (
        (VectorRails(3, mode), cart(objective=last)),
        (SyncVectorEnv([Cliff] * 3, autoreset_mode=mode), rewardkg.RewardSpec(**by_attribute)),
        (DummyVecEnv([Cliff] * 3), rewardkg.RewardSpec(**by_attribute)),
    ):
        assert 1.5 < rewardkg.evaluate(reward, going(1), env, 7, record=False).metrics["x"].mean < 1.6


def test_a_simulator_may_give_torch_tensors_and_overwrite_them():
    class OnTorch(Rails):
        def reset(self, seeds):
            self.x = torch.zeros(16, requires_grad=False)
            return {"x": self.x}, {"x": self.x}

        def step(self, actions, running):
            self.x += 0.1 * torch.from_numpy(actions[:, 0])
            return {"x": self.x}, None, self.x > 9, self.x > 9, {"x": self.x}

    result = rewardkg.evaluate(cart(), lambda seen: torch.ones_like(seen["x"])[:, None], OnTorch(), record=False)
    assert result.metrics["distance"].mean == pytest.approx(2)
    with pytest.raises(rewardkg.RewardError, match="no reward of its own"):
        rewardkg.verify(cart(), env=OnTorch())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reset": lambda self, seeds: (np.zeros(16), {})}, "`reset` gave no signal `x`"),
        ({"reset": lambda self, seeds: (np.zeros(16), {"x": np.zeros((16, 2))})}, r"need \[16\], .* gave \[16, 2\]"),
    ],
)
def test_a_simulator_that_breaks_the_protocol_is_told_how(change, words):
    with pytest.raises(rewardkg.RewardError, match=words):
        rewardkg.evaluate(cart(), going(1), type("Broken", (Rails,), change), record=False)
    with pytest.raises(rewardkg.RewardKGError, match=r"is, or makes, a dict\. It can be"):
        rewardkg.evaluate(cart(), going(1), dict)


@pytest.mark.slow
def test_an_unregistered_class_with_no_time_limit_runs_in_every_command(cli):
    reward = cart("rails:PaidSlider", None, target=2.4, environment={"options": {"length": 48}})
    assert rewardkg.evaluate(reward, going(0.75), record=False).metrics["distance"].mean == pytest.approx(3.6)
    assert rewardkg.verify(reward, 300).ok
    assert rewardkg.probe(reward, 20_000, record=False).result == "exploit"
    assert rewardkg.train(reward, 1, environments=4).baselines["idle"].steps.mean == 48


def test_a_task_that_only_poor_behaviour_ends_early_is_probed_over_its_whole_length():
    class Battery(PaidSlider):
        def step(self, action):
            seen, paid, *_ = super().step(action)
            return seen, paid, self.age == (30 if self.x < 2.5 else 60), False, {}

    found = rewardkg.probe(cart(max_steps=None, target=5), 100_000, env=Battery, good=[going(1)], record=False)
    assert found.good.metrics["distance"].mean >= 5


@pytest.mark.parametrize(("task", "is_used"), [("SeededRails-v0", True), ("OneSeedRails-v0", False)])
def test_a_registered_batch_is_used_where_it_takes_a_seed_for_each_environment(task, is_used):
    before = Slider.steps
    assert rewardkg.evaluate(cart(f"rails:{task}"), going(0.625), record=False).verdict == "met"
    assert (Slider.steps == before) == is_used


def test_a_task_that_fails_with_a_bare_assertion_shows_its_line(cli):
    Path("bare.py").write_text("def Task():\n    assert 1 > 2\n")
    with pytest.raises(rewardkg.RewardKGError, match=r"AssertionError in bare\.py, line 2: assert 1 > 2"):
        rewardkg.verify(cart("bare:Task"))


@pytest.mark.slow
def test_a_probe_runs_behind_the_specs_wrappers():
    data = rewardkg.load("cartpole-v1").model_dump()
    data["environment"] |= {"wrappers": ["gymnasium.wrappers:FlattenObservation"], "max_steps": 40}
    data["objective"]["metrics"]["steps"]["at_least"] = 39
    assert rewardkg.probe(rewardkg.RewardSpec(**data), 20_000, record=False).result == "none-found"


def test_a_live_vec_env_keeps_its_statistics_wrappers_logs_and_random_numbers(tmp_path):
    def training(is_judged):
        folder = tmp_path / str(is_judged)
        folder.mkdir()
        env = VecNormalize(DummyVecEnv([lambda: Monitor(rewardkg.wrap(PaidSlider(), cart()), str(folder))]))
        env.seed(3)
        env.reset()
        for _ in range(30):
            env.step(np.ones((1, 1)))
        if is_judged:
            assert rewardkg.evaluate(cart(), going(0.75), env, record=False).verdict == "met"
        else:
            env.training = False
            env.reset()
            env.training = True
        steps = [env.step(np.ones((1, 1)))[:2] for _ in range(30)]
        return (
            str(env.venv.envs[0]),
            repr(steps),
            env.obs_rms.count,
            len((folder / "monitor.csv").read_text().split("\n")),
        )

    assert training(True) == training(False)


def test_wrappers_that_hide_the_signals_in_another_process_are_refused():
    with pytest.raises(
        rewardkg.RewardKGError, match=r"cannot be read beneath Transform\w+; give as `env` the function"
    ):
        rewardkg.evaluate(cart(), going(1), lambda: AsyncVectorEnv([disguised], context="fork"))


@given(st.integers(1, 200), st.integers(0, 2**40), st.data())
def test_episodes_lie_one_in_each_equal_part_of_the_batch(count, seed, data):
    width = data.draw(st.integers(count, 5000))
    rows = spread(range(seed, seed + count), width)
    assert all(part * width // count <= row < (part + 1) * width // count for part, row in enumerate(rows))


def test_every_player_and_every_controller_meets_the_whole_spread_of_ground():
    class Rough(Rails):
        num_envs = 4096

        def reset(self, seeds):
            self.x = np.zeros(4096)
            return self.x[:, None], {"x": self.x, "flat": np.arange(4096) < 819}

        def step(self, actions, running):
            *rest, signals = super().step(actions, running)
            return *rest, signals | {"flat": np.arange(4096) < 819}

    metrics = {"flat": {"expr": "flat", "over": "last", "at_least": 0.95}}
    reward = spec(
        "x",
        {"x": {}, "flat": {}},
        objective={"description": "", "metrics": metrics},
        environment={"max_steps": 3, "time_limit": "truncate"},
    )
    result = rewardkg.evaluate(reward, going(1), Rough(), 20, record=False)
    assert [one.metrics["flat"].mean for one in (result, *result.baselines.values())] == [0.2] * 3
    by_controller = spread(np.tile([5, 9, 2, 7], 8), 4096).reshape(8, 4) // 1024
    assert (by_controller == [1, 3, 0, 2]).all()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_episodes_unless_they_are_kept(cli):
    class Wide(Rails):
        def step(self, actions, running):
            *rest, signals = super().step(actions, running)
            return *rest, signals | {"scan": np.ones((16, 300))}

    reward = spec("sum(scan)", {"scan": {"shape": [300]}})

    def peak(episodes, record):
        tracemalloc.start()
        rewardkg.evaluate(reward, going(1), Wide(), episodes, record=record)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(16, False)
    assert peak(640, False) < 1.5 * peak(64, False) < peak(160, True)


def test_episodes_of_several_batches_replay_as_one_log(cli):
    result = rewardkg.evaluate(cart(), lambda seen: 0.5 + seen.clip(-0.2, 0.2), Rails(), 40)
    again = rewardkg.evaluate(cart(), log=f"reward-store/episodes/{result.run}.csv", record=False)
    assert (again.paid.samples, again.paid.mean) == (40, pytest.approx(result.paid.mean))


def drone(**signals):
    data = rewardkg.load(ROOT / "tests/data/cases/drone-fixed.reward.yaml").model_dump()
    data["environment"]["signals"] |= signals
    data["objective"]["metrics"] |= {name: {"expr": f"{name} + 0 * prev({name})"} for name in signals}
    return rewardkg.RewardSpec(**data)


def land(seen):
    x, _, vx, vy = (seen * [5, 5, 3, 3]).T
    return np.stack([-x - vx, 0.25 - (vy + 0.8)], 1).clip(-1, 1)


@pytest.mark.parametrize("kind", ["named", "behind a wrapper", "VecEnv", "wrap"])
def test_a_key_that_only_the_last_step_has_takes_its_default(kind):
    reward = drone(won={"from": "info.is_success", "default": 0})

    def make():
        return gymnasium.make("drone_env:Drone-v0")

    if kind == "wrap":
        env = rewardkg.wrap(make(), reward, metrics=True)
        seen, won, ended = env.reset(seed=0)[0], [], False
        while not ended:
            seen, _, ended, _, info = env.step(land(seen[None])[0])
            won.append(info["reward_metrics"]["won"])
        assert won == [0] * (len(won) - 1) + [1]
        return
    env = {"named": None, "VecEnv": DummyVecEnv([make] * 3)}.get(kind, lambda: wrappers.FlattenObservation(make()))
    result = rewardkg.evaluate(reward, land, env, record=False)
    assert (
        result.metrics["won"].mean,
        result.metrics["success"].mean,
        result.baselines["idle"].metrics["won"].mean,
    ) == (1, 1, 0)


@pytest.mark.parametrize(
    ("signal", "words"),
    [
        ({"from": "info.is_success", "initial": 0}, "if only some steps have it, give the signal a `default`"),
        ({"from": "env.landed"}, "no attribute 'landed'; if it is first set by a step, give the signal an `initial`"),
    ],
)
def test_a_signal_that_is_not_always_there_gets_the_hint_that_fits(signal, words):
    with pytest.raises(rewardkg.RewardError, match=words):
        rewardkg.evaluate(drone(won=signal), land, record=False)


def test_a_default_is_part_of_a_specs_meaning_and_only_for_info():
    zero, one = (drone(won={"from": "info.is_success", "default": value}) for value in (0, 1))
    assert rewardkg.from_graph(rewardkg.to_graph(one)) == one and rewardkg.diff(zero, one).changes
    assert "not read from `info`" in str(rewardkg.check(drone(won={"from": "env.landed", "default": 0})))


@pytest.mark.parametrize("claim", ["metric", "constraint"])
def test_a_signal_that_is_mostly_nan_is_never_met_or_safe_in_any_simulator(claim, cli):
    class Faulty(Rails):
        def step(self, actions, running):
            *rest, signals = super().step(actions, running)
            self.count = getattr(self, "count", 0) + 1
            return *rest, signals | {"force": np.full(16, np.nan if self.count % 4 else 1.0)}

    metric = {"expr": "force > 10" if claim == "metric" else "0 * x", "at_most": 0}
    constraints = {"gentle": {"require": "not force > 10"}} if claim == "constraint" else {}
    reward = spec(
        "x", {"x": {}, "force": {}}, objective={"description": "", "metrics": {"hard": metric}}, constraints=constraints
    )
    result = rewardkg.evaluate(reward, going(1), Faulty())
    assert (result.verdict, "`force`, which is not a number" in result.reason) == ("inconclusive", True)
    assert "Safe" not in Path(f"reward-store/runs/{result.run}.ttl").read_text()
    assert rewardkg.probe(reward, 4000, env=Faulty(), record=False).good is None
