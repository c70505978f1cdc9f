"""A log of named arrays, each with time as its first axis: NumPy's archives, HDF5, or a JSON object of lists."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, import_extra
from rewardkg.compiler.episodes import element_names
from rewardkg.expr.nodes import Array
from rewardkg.replay.table import HeaderOf, Table

MOST_ELEMENTS = 4096  # a larger array, such as an image, gets no columns


def leaves(stem: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(f"{stem}_{key}" if stem else str(key), part)
    else:
        yield stem, value


def with_blank_reset(array: Any, rows: int) -> Array:
    """An array of the steps, beside states that begin with the reset."""
    if len(array) == rows:
        return np.asarray(array)
    return np.concatenate([np.full((1, *array.shape[1:]), np.nan), array])


def numpy_arrays(path: Path) -> dict[str, Array]:
    """Nothing is unpickled, so an array of Python objects is left out."""
    archive = np.load(path, allow_pickle=False)
    if isinstance(archive, np.ndarray):
        if not archive.dtype.names:
            raise RewardError("it is one array, whose columns have no names; save named arrays with numpy.savez")
        return {name: archive[name] for name in archive.dtype.names}
    arrays = {}
    with archive:
        for name in archive:
            with contextlib.suppress(ValueError):
                arrays[name] = archive[name]
    return arrays


@contextlib.contextmanager
def hdf5_arrays(path: Path) -> Iterator[dict[str, Any]]:
    with import_extra("h5py", "minari").File(path) as file:
        yield dict(leaves("", file))


class ArrayTable(Table):
    def __init__(self, arrays: Mapping[str, Any], header_of: HeaderOf, scratch: Path) -> None:
        super().__init__(header_of, scratch)
        arrays = {name: one for name, one in arrays.items() if getattr(one, "shape", ()) and one.dtype.kind in "biufUS"}
        lengths = Counter(map(len, arrays.values()))
        if not lengths:
            raise RewardError("it holds no array of numbers; arrays of Python objects are not read")
        usual = max(lengths, key=lambda length: (lengths[length], length))
        self._rows = usual + (usual + 1 in lengths)
        self._columns: list[tuple[Any, int]] = []  # each is an array, and a place in its rows
        names = []
        for name, array in arrays.items():
            size = int(np.prod(array.shape[1:]))
            if len(array) in (self._rows, self._rows - 1) and size <= MOST_ELEMENTS:
                names += element_names(name, array.shape[1:])
                self._columns += [(array, place) for place in range(size)]
        self.header = header_of(names)

    def blocks(self, columns: list[int]) -> Iterator[Array]:
        block = np.full((len(columns), self._rows), np.nan)
        whole: dict[int, Array] = {}
        for target, column in zip(block, columns, strict=True):
            array, place = self._columns[column]
            if id(array) not in whole:
                whole = {id(array): np.asarray(array).reshape(len(array), -1)}
            values = whole[id(array)][:, place]
            if column in self.header.ids:
                labels, values = np.unique(values, return_inverse=True)
                self.labels[column] = labels.astype(str).tolist()
                target[0] = values[0]
            if values.dtype.kind in "biuf":
                target[self._rows - len(values) :] = values
        yield block
