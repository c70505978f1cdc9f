"""The policies and logs that a probe ranks beside what it finds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rewardkg.api import CheckedReward
from rewardkg.audit.ranking import Appraiser
from rewardkg.audit.records import Run
from rewardkg.compiler.episodes import Episodes, joined
from rewardkg.exploits.probing import EPISODES, Known
from rewardkg.findings import RewardError, RewardKGError
from rewardkg.replay.datasets import is_dataset
from rewardkg.replay.files import is_log_file
from rewardkg.replay.logs import Hints, log_name, open_log
from rewardkg.replay.transitions import TransitionReader
from rewardkg.store.probes import stored_episodes
from rewardkg.store.runs import attachment, has_run, load_run, runs_of
from rewardkg.store.store import Store
from rewardkg.validators.exploits import same_simulator

_RUNS_OF_EACH_KIND = 2


def known_behaviours(
    reward: CheckedReward, arena: Any, store: Store, given: Sequence[Any]
) -> tuple[list[Known], list[str]]:
    """Those that were given, and the newest runs of any version of this reward, met and not. Also notes."""
    known = [_opened(reward, arena, store, one) for one in given]
    notes = []
    runs = [run for run in runs_of(store, reward.spec.name) if not run.reevaluates and run.id not in given]
    met = [run for run in runs if run.verdict.word == "met"][-_RUNS_OF_EACH_KIND:]
    others = [run for run in runs if run.verdict.word in ("gamed", "missed")][-_RUNS_OF_EACH_KIND:]
    for run in met + others:
        try:
            known.append(_of_run(reward, arena, store, run))
        except RewardKGError as fault:
            notes.append(f"run {run.id} was left out: {fault}")
    if known:
        notes.append(f"beside the search, these were ranked: {', '.join(one.name for one in known)}")
    return known, notes


def _opened(reward: CheckedReward, arena: Any, store: Store, given: Any) -> Known:
    is_text = isinstance(given, str | Path)
    if is_text and has_run(store, str(given)):
        return _of_run(reward, arena, store, load_run(store, str(given)))
    if is_dataset(given) or (is_text and is_log_file(Path(given))):
        return Known(f"the log {Path(log_name(given)).name}", episodes=_of_log(reward, given))
    return _of_policy(
        reward, arena, store, given, f"the policy {Path(given).name if is_text else type(given).__name__}"
    )


def _of_policy(reward: CheckedReward, arena: Any, store: Store, given: Any, name: str) -> Known:
    if reward.spec.environment.mjlab:
        from rewardkg.managers.mjlab_tasks import with_checkpoint

        return Known(
            name,
            given if callable(given) else with_checkpoint(arena.env, reward.spec.environment.mjlab, Path(given))[1],
        )
    from rewardkg.envs.actions import checked_actions
    from rewardkg.workflows.policies import open_policy

    act = open_policy(given, reward.spec, store).acting_in(arena.observation_space, arena.action_space)
    return Known(name, lambda seen: checked_actions(act(seen), arena.action_space, len(arena.flattened(seen))))


def _of_run(reward: CheckedReward, arena: Any, store: Store, run: Run) -> Known:
    then, now = store.read_spec(run.version.file).environment, reward.spec.environment
    if not same_simulator(then, now):
        raise RewardError("it ran in another simulator, or under other options")
    if ("policy" in run.hashes or run.reevaluates) and then.wrappers == now.wrappers:
        return _of_policy(reward, arena, store, run.id, f"the policy of run {run.id}")
    if "episodes" not in run.hashes:
        raise RewardError("the store has neither its policy nor its episodes")
    episodes = stored_episodes(attachment(store, run, "episodes"), then, now)
    if lacking := Appraiser(reward.resolved).lacking(episodes):
        raise RewardError(f"its episodes lack the signal `{lacking}`")
    return Known(f"the episodes of run {run.id}", episodes=episodes)


def _of_log(reward: CheckedReward, log: Any) -> Episodes:
    """Its first few episodes."""
    with open_log(log, reward.resolved, Hints()) as rows:
        layout = Appraiser(reward.resolved).scorer.layout
        parts: list[Episodes] = []
        for logged in TransitionReader(rows, layout):
            parts.append(logged.episodes)
            if sum(len(part.first) for part in parts) >= EPISODES:
                break
        episodes = joined(parts, most=10 * EPISODES)
        if len(episodes.first) < 2:
            raise RewardError("the log has one episode, and an interval needs two or more")
    return episodes
