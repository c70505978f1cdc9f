"""Whole episodes of a policy and its baselines, side by side in one batch of a manager-based environment."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from rewardkg.api import CheckedReward
from rewardkg.compiler.episodes import Episodes, joined, steps_to_run
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, RewardKGError
from rewardkg.managers.attachment import replaced
from rewardkg.managers.paths import SignalReader, computed_term, simulator_of

PLAYERS = ("policy", "idle", "random")
_HELD_OUT_SEEDS = 2**30
Rows = dict[str, Array]


@contextlib.contextmanager
def stepping(env: Any, seed: int) -> Iterator[None]:
    """Steps that are seeded, and that leave the caller's random numbers and the curricula's clock as they were."""
    # Once a trainer has stepped the environment in inference mode, its tensors can be written only in that mode.
    is_inference = getattr(env, "reset_buf", None) is not None and env.reset_buf.is_inference()
    device = torch.device(env.device)
    clock = env.common_step_counter
    with torch.inference_mode(is_inference), torch.no_grad(), torch.random.fork_rng([device] * (device.type == "cuda")):
        torch.manual_seed(seed)
        try:
            yield
        finally:
            env.common_step_counter = clock


def play(
    env: Any,
    reward: CheckedReward,
    policy: Callable[[Any], Any],
    episodes: int,
    seed: int,
    on_step: Callable[[str, int], None] | None = None,
) -> dict[str, ScoredEpisodes]:
    """By player. `env` may be wrapped, and the policy gets whatever observations it gives. It is left just reset."""
    base = simulator_of(env)
    if base.num_envs < len(PLAYERS):
        raise RewardKGError("the policy and its two baselines share one batch, so it needs three environments or more")
    scorer = RewardScorer(reward.resolved)
    rollout = Rollout(env, reward, scorer.layout)
    idle = base.action_manager.action.new_tensor(reward.spec.environment.idle or 0.0)

    def act(observations: Any, step: int) -> torch.Tensor:
        if step == 1 and hasattr(policy, "reset"):
            policy.reset()
        if on_step:
            on_step("policy and baselines", step)
        asked = _checked_actions(policy, observations, base.action_manager.action, step, rollout.running[:each])
        actions: torch.Tensor = torch.zeros_like(asked) + idle
        actions[:each] = asked[:each].nan_to_num()
        actions[2 * each : 3 * each].uniform_(-1, 1)
        return actions

    horizon = steps_to_run(reward.spec.environment.max_steps, base.max_episode_length)
    rounds = []
    with stepping(base, _HELD_OUT_SEEDS + seed):
        left = episodes
        while left:
            each = min(left, base.num_envs // len(PLAYERS))
            rounds.append(rollout.run(act, [each] * len(PLAYERS), horizon))
            left -= each
        env.reset()
    return {name: scorer.score(joined([one[place] for one in rounds])) for place, name in enumerate(PLAYERS)}


def _checked_actions(policy: Any, observations: Any, like: torch.Tensor, step: int, counts: Array) -> torch.Tensor:
    """`counts` marks those of the first environments whose actions matter."""
    try:
        asked = torch.as_tensor(policy(observations), dtype=like.dtype, device=like.device)
    except Exception as fault:  # the user's own code may raise anything
        raise RewardError(f"at step {step}, the policy raised {type(fault).__name__}: {fault}") from fault
    if asked.shape != like.shape:
        raise RewardError(f"the policy gave actions of shape {list(asked.shape)}, not {list(like.shape)}")
    if not asked[: len(counts)][torch.from_numpy(counts)].isfinite().all():
        raise RewardError(f"at step {step}, the policy gave an action that is not finite")
    return asked


class Rollout:
    def __init__(self, env: Any, reward: CheckedReward, layout: StateLayout) -> None:
        self._env, self._base = env, simulator_of(env)
        self._signals = list(layout.signals)
        self._at_reset = [name for name in layout.reset_signals if name not in layout.initial]
        own_term = functools.partial(computed_term, self._base)
        self._reader = SignalReader(self._base, reward.spec.environment, self._signals, own_term)
        self._steps: list[Rows] = []
        self.running = np.ones(0, bool)  # of the environments that are used, those still in their first episode

    def _on_host(self, tensors: dict[str, torch.Tensor]) -> Rows:
        return {name: tensor[: len(self.running)].cpu().numpy().astype(float) for name, tensor in tensors.items()}

    def _compute(self, dt: float) -> Any:
        """Only here does the simulator still show the last state of an episode."""
        manager, flags = self._base.reward_manager, self._base.termination_manager
        total = type(manager).compute(manager, dt)
        ended = {"terminated": flags.terminated, "truncated": flags.time_outs}
        self._steps.append(self._on_host(self._reader.read(self._signals) | ended))
        return total

    def run(self, act: Callable[[Any, int], torch.Tensor], groups: list[int], horizon: int) -> list[Episodes]:
        """The first episodes of the first environments, in groups of these sizes."""
        self._steps = []
        self.running = np.ones(sum(groups), bool)
        lengths = np.zeros(sum(groups), int)
        observations = self._env.reset()[0]
        start = self._on_host(self._reader.read(self._at_reset))
        with replaced(self._base.reward_manager, "compute", self._compute):
            for step in range(1, horizon + 1):
                observations = self._env.step(act(observations, step))[0]
                lengths += self.running
                self.running &= (self._steps[-1]["terminated"] + self._steps[-1]["truncated"]) == 0
                if not self.running.any():
                    break

        played = []
        for own in np.split(np.arange(sum(groups)), np.cumsum(groups)[:-1]):
            signals = {name: np.array([row[name][own] for row in self._steps]) for name in self._steps[0]}
            flags = signals.pop("terminated").astype(bool), signals.pop("truncated").astype(bool)
            at_reset = {name: values[own] for name, values in start.items()}
            played.append(Episodes.from_lengths(lengths[own], at_reset, signals, *flags))
        return played
