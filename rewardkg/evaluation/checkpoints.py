"""Judge a folder of checkpoints as one training."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from rewardkg.common.findings import RewardKGError, SpecNotFound
from rewardkg.evaluation.held_out import HeldOut
from rewardkg.evaluation.runs import Observed, judged
from rewardkg.simulators.policies.loader import open_policy, refuse_unused
from rewardkg.simulators.policies.policy import Origin, Policy, Stated
from rewardkg.store.store import Store
from rewardkg.verdicts.completeness import Gap
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.ranking import shortfall, targets
from rewardkg.verdicts.training_records import Checkpoint, Watched

_KINDS = ((".zip",), (".pt", ".pth"), (".onnx",))  # a trainer's own files come before its exports
_BEST_FIRST = ("met", "inconclusive", "unmeasured", "missed", "gamed", "unsafe")


def observe_folder(
    folder: Path, held_out: HeldOut, store: Store, stated: Stated, record: bool
) -> tuple[Observed, Origin]:
    """Gives the best checkpoint's episodes, with the curve of all."""
    reward, files = held_out.reward, _checkpoints_in(folder)
    opened: list[Policy] = []  # only the one in hand, since each may be large
    origins: list[Origin] = []

    def policies() -> Iterator[Policy]:
        for file in files:
            opened[:] = [open_policy(file, reward.spec, store, _with_its_statistics(file, stated))]
            refuse_unused(stated, opened)
            origins.append(opened[0].origin)
            _refuse_other_training(folder, origins[0], origins[-1])
            yield opened[0]

    verdicts, curve, best = [], [], None
    for observed in held_out.observe_each(policies(), record):
        origin = origins[-1]
        _refuse_other_training(folder, origins[0], origin)  # some files say more once they are loaded
        verdicts.append(judged(reward.resolved, observed, origin).verdict.word)
        curve.append(_point(observed.trained))
        missing = sum(shortfall(one, observed.trained.metrics[name].mean) for name, one in targets(reward.spec).items())
        rank = _BEST_FIRST.index(verdicts[-1]), missing, -_steps(files[len(curve) - 1], origin)
        if best is None or rank <= best[0]:
            best = rank, observed, opened[0]
    assert best
    _, observed, policy = best

    steps = [_steps(file, origin) for file, origin in zip(files, origins, strict=True)]
    order = sorted(range(len(files)), key=steps.__getitem__)
    observed.checkpoints = tuple(Checkpoint(files[i].name, steps[i], verdicts[i]) for i in order)
    if any(origin.steps is None for origin in origins):
        observed.notes.append("the checkpoints do not say their steps, so each has the number in its name")
    if len(files) > 1 and verdicts[origins.index(policy.origin)] == "met":
        _confirm(observed, policy, held_out, len(files))
    last = origins[order[-1]]
    seen = last.watched or Watched(last.training or "")
    steered = policy.origin.watched.steered if policy.origin.watched else None  # as far as the best had come
    watched = dataclasses.replace(
        seen, steered=steered, curve=seen.curve or [{"steps": steps[i], **curve[i]} for i in order]
    )
    return observed, dataclasses.replace(policy.origin, steps=last.steps, watched=watched)


def _checkpoints_in(folder: Path) -> list[Path]:
    for suffixes in _KINDS:
        if files := [file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.is_file()]:
            return sorted(files, key=lambda file: (_number_in(file) is None, _number_in(file) or 0, file.name))
    raise SpecNotFound(f"{folder} holds no checkpoint: no *.zip, *.pt or *.onnx")


def _number_in(file: Path) -> int | None:
    numbers = re.findall(r"\d+", file.stem)
    return int(numbers[-1]) if numbers else None


def _steps(file: Path, origin: Origin) -> int:
    if (steps := origin.steps if origin.steps is not None else _number_in(file)) is None:
        raise RewardKGError(
            f"{file} does not say how far training had come; put its steps in its name, or judge it alone"
        )
    return steps


def _with_its_statistics(file: Path, stated: Stated) -> Stated:
    """Stable-Baselines3's CheckpointCallback saves those of VecNormalize beside each model."""
    beside = file.with_name(re.sub(r"(_\d+_steps)$", r"_vecnormalize\1", file.stem) + ".pkl")
    is_saved = beside.stem != file.stem and beside.is_file()
    return dataclasses.replace(stated, normalize=beside) if is_saved and stated.normalize is None else stated


def _refuse_other_training(folder: Path, first: Origin, other: Origin) -> None:
    ids = [origin.watched.id for origin in (first, other) if origin.watched]
    if (first.trainer, first.seed) != (other.trainer, other.seed) or len(set(ids)) > 1:
        raise RewardKGError(
            f"{first.name} and {other.name} in {folder} are of different trainings; judge each by itself"
        )


def _point(found: Evaluation) -> dict[str, float]:
    figures = {"episode/paid": found.paid.mean, "episode/steps": found.steps.mean}
    figures |= {f"episode/metrics/{name}": one.mean for name, one in found.metrics.items()}
    figures |= {f"terms/{name}": one.mean / found.steps.mean for name, one in found.terms.items()}
    return {name: value for name, value in figures.items() if abs(value) < float("inf")}


def _confirm(observed: Observed, policy: Policy, held_out: HeldOut, count: int) -> None:
    """The best of many may only have been lucky in these episodes."""
    again = dataclasses.replace(held_out, seed=(held_out.seed + 1) % 2**32).measure(policy)
    lost = [name for name, one in targets(held_out.reward.spec).items() if shortfall(one, again.metrics[name].mean)]
    if lost := lost + [name for name, steps in again.violations.items() if steps.mean > 0]:
        gap = Gap(f"it is the best of {count} checkpoints on these episodes, and on others it missed `{lost[0]}`")
        observed.trained = dataclasses.replace(observed.trained, gaps=(*observed.trained.gaps, gap))
