"""A Minari dataset as the rows of a log: for each episode its reset, then its steps."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, SpecNotFound, import_extra
from rewardkg.replay.columns import Header, element_names
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import LOGGED_SIGNALS, ORIGINAL_REWARD, logged_name, parse_origin

_MOST_ELEMENTS = 4096  # a larger array, such as an image, gets no columns, though a signal may still index it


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
    folder = _data_folder(Path(log))
    with _reading():
        try:
            return minari.MinariDataset(folder) if folder else minari.load_dataset(Path(log).as_posix())
        except FileNotFoundError:
            if folder:
                raise
    raise SpecNotFound(f"{log}: no such file, and Minari has no such dataset here; `minari list local` shows them")


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except RewardError:
        raise
    except (OSError, ValueError, KeyError, AssertionError, ImportError) as fault:
        raise RewardError(f"Minari cannot read this dataset: {fault}") from None


class DatasetTable:
    """Its columns are `obs_*`, `action_*` and `info_*`, and each signal that its `from` leads to."""

    def __init__(self, dataset: Any, spec: RewardSpec, renamed: Mapping[str, str]) -> None:
        self._dataset = dataset
        self._env = spec.environment
        self._renamed = renamed
        wrappers = getattr(dataset.env_spec, "additional_wrappers", ())
        self._was_wrapped = any(wrapper.name == "RewardWrapper" for wrapper in wrappers)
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
        self.header = Header(names, spec, renamed)
        self.header.check_renames()

    def _arrays(self, episode: Any) -> dict[str, Array]:
        """Each is [1 + steps, ...], with NaN where the reset has no value."""
        steps = len(episode.rewards)
        infos = episode.infos or {}
        roots = {"obs": episode.observations, "action": episode.actions, "info": infos}
        arrays = {"reward": episode.rewards, "terminated": episode.terminations, "truncated": episode.truncations}
        arrays["episode"] = np.full(steps + 1, episode.id)
        for root, value in roots.items():
            arrays |= dict(_leaves(root, value))
        for name, signal in self._env.signals.items():
            if signal.from_ and name not in self._renamed:
                with contextlib.suppress(LookupError, TypeError):
                    arrays[name] = self._signal(signal.from_, roots, episode.rewards)
        numeric = {
            stem: array
            for stem, array in arrays.items()
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.ndim
        }
        return {
            stem: np.concatenate([np.full((steps + 1 - len(array), *array.shape[1:]), np.nan), array])
            for stem, array in numeric.items()
            if len(array) in (steps, steps + 1) and (array[0].size <= _MOST_ELEMENTS or stem in self._env.signals)
        }

    def _signal(self, origin: str, roots: Mapping[str, Any], rewards: Array) -> Any:
        """`wrap` leaves in `info` whatever the recording would otherwise lack."""
        if logged_name(origin) in roots["info"].get(LOGGED_SIGNALS, ()):
            return roots["info"][LOGGED_SIGNALS][logged_name(origin)]
        parsed = parse_origin(origin)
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

    def load(self, columns: Sequence[int]) -> int:
        self._ids = []
        parts: dict[int, list[Array]] = {column: [] for column in columns}
        lengths = []
        with _reading():
            for episode in self._dataset.iterate_episodes():
                arrays = self._arrays(episode)
                self._ids.append(str(episode.id))
                lengths.append(len(episode.rewards) + 1)
                for column, found in parts.items():
                    stem, place = self._cells[column]
                    is_there = stem in arrays and arrays[stem].shape[1:] == self._shapes[stem]
                    flat = arrays[stem].reshape(lengths[-1], -1)[:, place] if is_there else np.full(lengths[-1], np.nan)
                    found.append(flat.copy())
        self._columns = {column: np.concatenate(found) for column, found in parts.items()}
        self._episodes = np.repeat(np.arange(len(lengths)), lengths)
        return sum(lengths)

    def rows(self, start: int, stop: int) -> tuple[dict[int, Array], Array, Array]:
        episodes = self._episodes[start:stop]
        cells = {column: values[start:stop] for column, values in self._columns.items()}
        return cells, episodes, start + np.arange(len(episodes))

    def episode_names(self, rows: Array) -> list[str]:
        return [self._ids[episode] for episode in self._episodes[rows]]

    def row_number(self, row: int) -> None:
        return None

    def place(self, row: int) -> str:
        episode = self._episodes[row]
        return f"episode {self._ids[episode]}, step {row - np.searchsorted(self._episodes, episode)}"

    def bad_cell(self, row: int, column: int, expected: str = "a number") -> RewardError:
        return RewardError(f"{self.place(row)}: `{self.header.names[column]}` is missing, or is not {expected}")


def _leaves(stem: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(f"{stem}_{key}", part)
    elif isinstance(value, tuple):
        for place, part in enumerate(value):
            yield from _leaves(f"{stem}_{place}", part)
    else:
        yield stem, value
