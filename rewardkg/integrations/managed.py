"""What the integrations of mjlab and Isaac Lab share."""

from __future__ import annotations

import warnings
from typing import Any

from rewardkg import api
from rewardkg.managers.attachment import paid_spec
from rewardkg.managers.importing import Imported
from rewardkg.spec.models import RewardSpec
from rewardkg.store.store import open_store
from rewardkg.workflows.evaluating import (
    EPISODES,
    EvaluationResult,
    Request,
    Training,
    judge_and_record,
    result_of,
    trained_reward,
)
from rewardkg.workflows.manager_runs import observe_in


def announced(imported: Imported) -> RewardSpec:
    for name, cause in imported.opaque.items():
        warnings.warn(f"the term `{name}` is opaque, because {cause}", stacklevel=3)
    for note in imported.notes:
        warnings.warn(note, stacklevel=3)
    return imported.spec


def evaluate(
    env: Any,
    spec: api.Source,
    policy: Any,
    episodes: int = EPISODES,
    seed: int = 0,
    store: api.StoreLike | None = None,
    record: bool = True,
    *,
    trainer: str | None = None,
    training_seed: int | None = None,
    steps: int | None = None,
    link: str | None = None,
    trained_on: api.Source | None = None,
) -> EvaluationResult:
    """Judge a policy in this environment, with the baselines in the same batch, and record the run.

    Args:
        env: With three environments or more, wrapped as the policy needs it. It is reset before and after.
        spec: The reward to judge by. Its own weights are used, and no curriculum's.
        policy: A function from the observations to the actions, such as `runner.get_inference_policy()`. For a spec
            with an `mjlab` task, also the path of an rsl_rl checkpoint, which is unpickled.
        episodes: How many to run for the policy, and for each baseline. The rest is as for `rewardkg.evaluate`.
        trained_on: By default the spec that `attach` has paid in this environment, unless the policy is a checkpoint.

    Raises:
        RewardKGError: If the spec or the policy does not fit the environment. Nothing is then recorded.
    """
    kept = open_store(store)
    reward = api.checked(spec, kept)
    request = Request(policy, episodes=episodes, seed=seed)
    attached = paid_spec(env) if callable(policy) else None  # a file may be of any training
    training = Training(trainer, training_seed, steps, link, reward=trained_reward(trained_on, kept) or attached)
    run = judge_and_record(
        reward, lambda: observe_in(env, reward, policy, episodes, seed), request, training, kept, record
    )
    return result_of(run, record)
