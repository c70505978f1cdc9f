"""What the integrations of mjlab and Isaac Lab share."""

from __future__ import annotations

from typing import Any

from rewardkg.checking import api
from rewardkg.evaluation import evaluate as evaluation
from rewardkg.evaluation.evaluate import EPISODES, EvaluationResult
from rewardkg.integrations.attachment import Attachment
from rewardkg.simulators.managers.attachment import attached_to
from rewardkg.simulators.policies.policy import FunctionPolicy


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
    by: str | None = None,
) -> EvaluationResult:
    """Judge a policy in this environment, as `rewardkg.evaluate` does, and record the run.

    Args:
        env: Wrapped as the policy needs it. Its curricula stand still, and it is put back as it was.
        spec: The reward to judge by. Its own weights are used, and no curriculum's.
        policy: A function from the observations to the actions, such as `runner.get_inference_policy()`. For a spec
            with an `mjlab` task, also the path of an rsl_rl checkpoint, which is unpickled, or of a folder of them.
        episodes: How many to run for the policy, and for each baseline. The rest is as for `rewardkg.evaluate`.
        trained_on: By default the spec that `attach` has paid in this environment, unless the policy is a checkpoint.

    Raises:
        RewardKGError: If the spec or the policy does not fit the environment. Nothing is then recorded.
    """
    attached = attached_to(env) if callable(policy) else None  # a file may be of any training
    if isinstance(attached, Attachment):
        attached.monitor.flush()
        if attached.monitor.steps:
            policy = FunctionPolicy(policy)
            policy.origin.watched, policy.origin.steps = attached.monitor.record(), attached.monitor.steps
        if attached.has_paid and not attached.monitor.pilot:
            trained_on = trained_on or attached.spec
    about: dict[str, Any] = {"trainer": trainer, "training_seed": training_seed, "steps": steps, "link": link}
    return evaluation.evaluate(spec, policy, env, episodes, seed, store, record, trained_on=trained_on, by=by, **about)
