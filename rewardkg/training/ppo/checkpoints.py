"""Unfinished runs. Each is one NumPy archive, replaced whole, in the part of the store that git ignores."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, with_config

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import RewardKGError, SpecNotFound, StoreError
from rewardkg.expr.nodes import Array
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.simulators.policies.stored import to_archive
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import has_run
from rewardkg.store.store import Store
from rewardkg.training.ppo.job import Job, Progress
from rewardkg.training.settings import Settings


@with_config(ser_json_inf_nan="constants")
@dataclass(frozen=True)
class Checkpoint:
    fingerprint: str
    steps: int
    seed: int
    episodes: int
    overrides: tuple[str, ...]
    settings: Settings
    progress: Progress
    code: str | None = None  # the hash of a simulator of the user's own
    steer: bool = False
    free: tuple[str, ...] = ()

    def __str__(self) -> str:
        setup = "".join(f", --set {setting}" for setting in self.overrides)
        return f"{self.progress.run} (seed {self.seed}, {self.progress.done:,} of {self.steps:,} steps{setup})"


_AS_JSON = TypeAdapter(Checkpoint)


class Checkpoints:
    """The checkpoints of one reward."""

    def __init__(self, store: Store, spec: RewardSpec) -> None:
        self._store, self._name, self._fingerprint = store, spec.name, meaning_of(spec).fingerprint
        self._folder = store.files.checkpoints / spec.name

    def file(self, run: str) -> Path:
        return self._folder / f"{run}.npz"

    def save(self, job: Job, progress: Progress, arrays: Mapping[str, Array]) -> None:
        about = Checkpoint(
            self._fingerprint,
            job.steps,
            job.seed,
            job.episodes,
            job.overrides,
            job.settings,
            progress,
            job.code and job.code.hash,
            job.steer,
            job.free,
        )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.file(progress.run)) as partial:
                partial.write_bytes(to_archive({"about": np.array(_AS_JSON.dump_json(about)), **arrays}))
        except OSError as fault:
            raise StoreError(f"cannot write {self.file(progress.run)}: {fault.strerror}") from None
        except RewardKGError as fault:
            raise StoreError(str(fault)) from None

    def furthest(self, steps: int | None, seed: int | None) -> tuple[Checkpoint, bytes]:
        """Find the furthest of the unfinished runs of this very design, with these steps and this seed if they are
        given.
        """
        files = [file for file in sorted(self._folder.glob("*.npz")) if not has_run(self._store, file.stem)]
        if not (found := list(map(_read, files))):
            raise SpecNotFound(f"{self._store.files.root} has no unfinished run of {self._name} to resume")
        if not (same := [(one, data) for one, data in found if one.fingerprint == self._fingerprint]):
            raise RewardKGError(
                f"{self._name} has changed since its unfinished run {found[-1][0]}; "
                "undo the edit or give the same `--set`, or start afresh without `--resume`"
            )
        wanted = [
            (one, data)
            for one, data in same
            if seed in (None, one.seed) and (steps is None or one.settings.whole_rollouts(steps) == one.steps)
        ]
        if not wanted:
            unfinished = ", ".join(str(one) for one, _ in same)
            raise RewardKGError(
                f"no unfinished run of {self._name} has that seed and those steps; there is {unfinished}"
            )
        return max(wanted, key=lambda pair: pair[0].progress.done)


def _read(file: Path) -> tuple[Checkpoint, bytes]:
    data = file.read_bytes()
    try:
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        return _AS_JSON.validate_json(arrays["about"].item()), data
    except Exception:  # a damaged archive raises errors of zipfile, zlib and NumPy
        raise StoreError(f"{file} is damaged; delete it, and start that run afresh") from None
