"""Train a policy on a reward, judge what it does, and record it all."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import platform
import subprocess
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib import metadata

from rewardkg import api
from rewardkg.audit.verdict import Verdict, baselines, judge
from rewardkg.envs.making import make_batch
from rewardkg.findings import StoreError
from rewardkg.replay.writing import episodes_as_log
from rewardkg.spec.models import RewardSpec
from rewardkg.store.queries import Database
from rewardkg.store.runs import RunRecord, add_run, find_run
from rewardkg.store.store import Store, open_store
from rewardkg.training import ppo
from rewardkg.training.evaluation import Evaluation, evaluate
from rewardkg.training.policy import Policy

OnProgress = Callable[[ppo.Progress], None]
_PACKAGES = ("rewardkg", "gymnasium", "mujoco", "numpy", "torch")


@dataclasses.dataclass(frozen=True)
class Result:
    spec: RewardSpec
    seed: int
    steps: int
    started: datetime
    ended: datetime
    policy: Policy
    evaluation: Evaluation
    baselines: dict[str, Evaluation]
    verdict: Verdict

    @property
    def seconds(self) -> float:
        return (self.ended - self.started).total_seconds()


def train_and_evaluate(
    spec: RewardSpec, steps: int, seed: int, episodes: int = 10, on_progress: OnProgress | None = None
) -> Result:
    started = datetime.now(UTC)
    policy, taken = ppo.train(spec, steps, seed, on_progress=on_progress)
    ended = datetime.now(UTC)
    trained, untrained = evaluate(spec, policy.act, episodes), baselines(spec, policy.action_space, episodes)
    return Result(spec, seed, taken, started, ended, policy, trained, untrained, judge(spec, trained, untrained))


def train_and_record(
    spec: RewardSpec,
    store: Store,
    steps: int,
    seed: int,
    episodes: int = 10,
    overrides: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> tuple[str, Result]:
    """The run's id and its result. The design is kept first, so that a damaged store stops the run early."""
    make_batch(spec.environment, 1).close()  # a spec that cannot run leaves no draft behind
    design, git = store.keep_design(spec), _git_state()
    result = train_and_evaluate(spec, steps, seed, episodes, on_progress)
    record = RunRecord(
        design=design,
        seed=seed,
        steps=result.steps,
        started=result.started,
        ended=result.ended,
        verdict=result.verdict.word,
        exploited=result.verdict.exploited,
        policy=result.policy.to_bytes(),
        episodes=episodes_as_log(result.evaluation.episodes).encode(),
        returns=result.evaluation.returns,
        metrics=result.evaluation.metrics,
        violations=result.evaluation.violations,
        settings=dataclasses.asdict(ppo.Settings()),
        overrides=overrides,
        packages={"python": platform.python_version()}
        | {name: dist.version for name in _PACKAGES for dist in metadata.distributions(name=name)},
        git=git,
    )
    return add_run(store, record), result


def _git_state() -> tuple[str, bool] | None:
    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True, timeout=30
        ).stdout.strip()

    try:
        return git("rev-parse", "HEAD"), bool(git("status", "--porcelain", "--untracked-files=no"))
    except (OSError, subprocess.SubprocessError):
        return None


def load_policy(run: str, store: api.StoreLike | None = None) -> Policy:
    """The policy of a recorded run. Its `act` takes a batch of observations."""
    store = open_store(store)
    question = "SELECT * { ?run rkg:designFile ?design ; rkg:policy [ rkg:file ?file ; rkg:sha256 ?hash ] }"
    (row,) = Database(store.files, [find_run(store, run)]).ask(question).rows
    data = store.files.read_raw(row["file"])
    if hashlib.sha256(data).hexdigest() != row["hash"]:
        raise StoreError(f"{store.files.root / row['file']} is damaged: it is not the file that the run recorded")
    with contextlib.closing(make_batch(store.design(row["design"]).environment, 1)) as env:
        policy = Policy(env.single_observation_space, env.single_action_space)
    policy.restore(data)
    return policy
