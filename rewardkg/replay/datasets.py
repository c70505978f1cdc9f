"""A Minari dataset as the rows of a log: for each episode its reset, then its steps."""

from __future__ import annotations

import bisect
import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, SpecNotFound, import_extra
from rewardkg.common.known_wrappers import changed_by
from rewardkg.compiler.episodes import element_names
from rewardkg.expr.nodes import Array
from rewardkg.replay.arrays import MOST_ELEMENTS, leaves, with_blank_reset
from rewardkg.replay.table import HeaderOf, Table
from rewardkg.spec.origins import LOGGED_SIGNALS, ORIGINAL_REWARD, logged_name, parse_origin


def _data_folder(path: Path) -> Path | None:
    return next((folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()), None)


def is_dataset(log: Any) -> bool:
    """The dataset itself, its folder, or an id such as `cartpole/random-v0`."""
    if not isinstance(log, str | os.PathLike):
        return hasattr(log, "iterate_episodes")
    path = Path(log)
    return _data_folder(path) is not None or (not path.is_file() and bool(re.search(r"-v\d+$", path.name)))


def open_dataset(log: Any) -> Any:
    """Nothing is downloaded."""
    if not isinstance(log, str | os.PathLike):
        return log
    minari = import_extra("minari", "minari")
    folder = _data_folder(Path(log)) or _data_folder(minari.storage.get_dataset_path(Path(log).as_posix()))
    if folder is None:
        raise SpecNotFound(f"{log}: no such file, and Minari has no such dataset here; `minari list local` shows them")
    with _reading():
        if not {"observation_space", "action_space"} <= set(json.loads((folder / "metadata.json").read_bytes())):
            raise RewardError("its metadata has no spaces, and Minari would run the code that it names to find them")
        return minari.MinariDataset(folder)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except RewardError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AssertionError, ImportError) as fault:
        raise RewardError(f"Minari cannot read this dataset: {fault}") from None


class DatasetTable(Table):
    """A Minari dataset as a table.

    Its columns are `obs_*`, `action_*` and `info_*`, and each signal that its `from` leads to.
    """

    def __init__(self, dataset: Any, header_of: HeaderOf, scratch: Path) -> None:
        super().__init__(header_of, scratch)
        self._dataset = dataset
        self._env = header_of.spec.environment
        self._renamed = header_of.renamed
        self.task = getattr(dataset.env_spec, "id", None)
        declared = (self._env.gymnasium or "").rpartition(":")[2]
        if declared and self.task not in (None, declared):
            raise RewardError(f"it is of {self.task}, not of {declared}, which the spec is for")
        self._wrappers = list(getattr(dataset.env_spec, "additional_wrappers", ()))
        self._was_wrapped = any(wrapper.name == "RewardWrapper" for wrapper in self._wrappers)
        if not len(dataset):
            raise RewardError("the dataset has no episode")
        with _reading():
            arrays = self._arrays(dataset[0])
        self._cells: list[tuple[str, int]] = []  # for each column, its array and its place there
        names = []
        for stem, array in arrays.items():
            names += element_names(stem, array.shape[1:])
            self._cells += [(stem, place) for place in range(array[0].size)]
        self._shapes = {stem: array.shape[1:] for stem, array in arrays.items()}
        self.header = header_of(names)

    def _arrays(self, episode: Any) -> dict[str, Array]:
        """Each is [1 + steps, ...], with NaN where the reset has no value."""
        steps = len(episode.rewards)
        infos = episode.infos or {}
        roots = {"obs": episode.observations, "action": episode.actions, "info": infos}
        arrays = {"reward": episode.rewards, "terminated": episode.terminations, "truncated": episode.truncations}
        arrays["episode"] = np.full(steps + 1, episode.id)
        for root, value in roots.items():
            arrays |= dict(leaves(root, value))
        for name, signal in self._env.signals.items():
            if (signal.from_ or self._env.is_action(name)) and name not in self._renamed:
                with contextlib.suppress(LookupError, TypeError):
                    arrays[name] = self._signal(signal.from_ or "action", roots, episode.rewards)
        numeric = {
            stem: array
            for stem, array in arrays.items()
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.ndim
        }
        return {
            stem: with_blank_reset(array, steps + 1)
            for stem, array in numeric.items()
            if len(array) in (steps, steps + 1) and (array[0].size <= MOST_ELEMENTS or stem in self._env.signals)
        }

    def _signal(self, origin: str, roots: Mapping[str, Any], rewards: Array) -> Any:
        """`wrap` leaves in `info` whatever the recording would otherwise lack."""
        if logged_name(origin) in roots["info"].get(LOGGED_SIGNALS, ()):
            return roots["info"][LOGGED_SIGNALS][logged_name(origin)]
        parsed = parse_origin(origin)
        self._refuse_wrappers(origin, parsed.root, is_kept_by_wrap=ORIGINAL_REWARD in roots["info"])
        if parsed.root == "reward":
            if self._was_wrapped and ORIGINAL_REWARD not in roots["info"]:
                raise RewardError("the simulator's own reward is not in the dataset; collect it with record_infos=True")
            return roots["info"].get(ORIGINAL_REWARD, rewards)
        value = roots[parsed.root]
        for step in parsed.path:
            if not isinstance(step, tuple):
                value = value[step]
            elif isinstance(value, tuple):  # a Tuple space
                value = np.asarray(value[step[0]])[(slice(None), *step[1:])]
            else:
                value = value[(slice(None), *step)]
        return value

    def _refuse_wrappers(self, origin: str, root: str, is_kept_by_wrap: bool) -> None:
        """Only their names are looked at. Those that `wrap` has round it were checked by it."""
        names = [wrapper.name for wrapper in self._wrappers]
        if root == "env" or (root == "reward" and is_kept_by_wrap):
            return
        for wrapper in self._wrappers[names.index("RewardWrapper") + 1 if self._was_wrapped else 0 :]:
            changed = changed_by(wrapper.entry_point.partition(":")[0], wrapper.name)
            if changed is None or root in changed:
                raise RewardError(
                    f"it was recorded behind {wrapper.name}, so `{origin}` may not be the simulator's own; "
                    "if it is, name each signal's column, as in `--column SIGNAL=obs_2`"
                )

    def blocks(self, columns: list[int]) -> Iterator[Array]:
        self._ids: list[str] = []
        self._firsts = [0]
        pending = []
        with _reading():
            for number, episode in enumerate(self._dataset.iterate_episodes()):
                rows = len(episode.rewards) + 1
                arrays = self._arrays(episode) | {"episode": np.full(rows, number)}
                block = np.full((len(columns), rows), np.nan)
                for target, (stem, place) in zip(block, map(self._cells.__getitem__, columns), strict=True):
                    if stem in arrays and arrays[stem].shape[1:] == self._shapes[stem]:
                        target[:] = arrays[stem].reshape(rows, -1)[:, place]
                pending.append(block)
                self._ids.append(str(episode.id))
                self._firsts.append(self._firsts[-1] + rows)
        self.labels = dict.fromkeys(self.header.ids, self._ids)
        yield np.hstack(pending)

    def row_number(self, row: int) -> None:
        return None

    def place(self, row: int) -> str:
        episode = bisect.bisect_right(self._firsts, row) - 1
        return f"episode {self._ids[episode]}, step {row - self._firsts[episode]}"

    def bad_cell(self, row: int, column: int, expected: str = "a number") -> RewardError:
        return RewardError(f"{self.place(row)}: `{self.header.names[column]}` is missing, or is not {expected}")
