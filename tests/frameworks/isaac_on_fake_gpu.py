"""Attach, judge and probe Isaac Lab's managers on a device with CUDA's rules. `test_isaaclab.py` runs this."""

import torch
from fake_gpu import GPU, WAITS, FakeGpu
from isaac_without_simulator import make_env
from test_isaaclab import endings, imported, walking_terms, with_objective

import rewardkg
from rewardkg.integrations import isaaclab

from isaaclab.managers import ManagerTermBase, RewardTermCfg  # isort: skip


class Furthest(ManagerTermBase):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.furthest = torch.zeros(env.num_envs, device=env.device)

    def reset(self, env_ids):
        self.furthest[env_ids] = 0

    def __call__(self, env):
        gain = (env.scene["robot"].data.root_pos_w[:, 0] - self.furthest).clamp(min=0)
        self.furthest += gain
        return gain


def made(device):
    terms = walking_terms() | {"furthest": RewardTermCfg(Furthest, weight=1.0)}
    with torch.device(device):
        return make_env(terms, endings(), device=str(device))


def push(seen):
    return torch.ones_like(seen["policy"])


def steps(env, count):
    for _ in range(count):
        env.step(torch.randn(6, 8, device=GPU))


spec = imported(made("cpu"))
assert spec.memory
pushing = with_objective(spec, {"expr": "mean(action)", "over": "mean", "at_least": 0.5})
with FakeGpu():
    for mode in ("shadow", "replace"):
        env = made(GPU)
        attachment = isaaclab.attach(env, pushing, mode)
        steps(env, 15)
        WAITS.clear()
        steps(env, 80)
        assert not WAITS, (mode, WAITS)
        steps(env, 620)
        # Shadow mode reads its comparison once in 100 steps. The monitor never waits.
        assert all(mode == "shadow" and "managers.shadow:" in place for place in WAITS), (mode, WAITS)
        WAITS.clear()
        assert attachment.monitor.steps >= 6 * 512
        assert any(key.startswith("episode/metrics/") for key in attachment.monitor.scalars())
        assert mode == "replace" or (attachment.report().ok and WAITS)  # a report does wait, so waits are seen
    result = rewardkg.evaluate(pushing, push, env, 6, record=False)
    assert result.verdict == "met", result
    assert rewardkg.probe(pushing, 1100, env=env, good=[push], record=False).good
    assert rewardkg.verify(spec, 100, env=env).ok
