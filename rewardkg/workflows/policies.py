"""The policy of a recorded run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rewardkg import api
from rewardkg.envs.making import make_batch
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import attachment, load_run
from rewardkg.store.store import open_store
from rewardkg.training.policy import Policy, restore


@dataclass(frozen=True)
class TrainedPolicy:
    """`act` gives the most likely action for each of a batch of observations. `spec` is what it was trained on."""

    act: Callable[[Any], Array]
    spec: RewardSpec


def load_policy(run: str, store: api.StoreLike | None = None) -> TrainedPolicy:
    """The policy of a recorded run. Its file is held to the recorded hash, and nothing in it is unpickled."""
    store = open_store(store)
    record = load_run(store, run)
    archive, spec = attachment(store, record, "policy"), store.read_spec(record.version.file)
    with contextlib.closing(make_batch(spec.environment, 1)) as env:
        policy = Policy(env.single_observation_space, env.single_action_space)
    restore(policy.arrays(), archive)
    return TrainedPolicy(policy.act, spec)
