"""Open a log's file or folder by its kind, and name one that is no log."""

from __future__ import annotations

import contextlib
import json
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError, SpecNotFound, import_extra
from rewardkg.replay.arrays import ArrayTable, hdf5_arrays, leaves, numpy_arrays
from rewardkg.replay.sql import SqlTable
from rewardkg.replay.table import HeaderOf, NoKnownColumn, Table
from rewardkg.replay.text import TextTable, open_text

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_PARQUET, _JSON = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
_NUMPY, _HDF5 = (".npz", ".npy"), (".h5", ".hdf5")
_SUFFIXES = (".csv", ".tsv", ".txt", *_PARQUET, *_JSON, *_NUMPY, *_HDF5)
_FORMATS = "a log is delimited text with a header, JSON lines, Parquet, NPZ, HDF5 or a Minari dataset"
# Without the last option, a folder named `x=7` would overwrite the column `x`.
_READ_PARQUET = "read_parquet($files, union_by_name = true, hive_partitioning = false)"
_READ_JSON = "read_json($files, sample_size = -1, map_inference_threshold = -1, hive_partitioning = false)"
_DAMAGED = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def is_log_file(path: Path) -> bool:
    return _suffix(path) in _SUFFIXES or path.is_dir()


def files_of(path: Path) -> list[Path]:
    """List a log's files. In a folder of Parquet, that is with `part-2` before `part-10`."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise SpecNotFound(f"{path}: no such file")
    data = path / "data" if (path / "meta").is_dir() else path  # as LeRobot lays a dataset out
    found = [file for file in data.rglob("[!._]*") if file.suffix.lower() in _PARQUET and file.is_file()]
    if not found:
        raise RewardError(f"it is a folder with no Parquet file; {_FORMATS}")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def loaded_table(path: Path, header_of: HeaderOf, scratch: Path) -> Table:
    try:
        with _opened(path, header_of, scratch) as table:
            table.load()
            return table
    except RewardKGError:
        raise
    except (import_extra("duckdb", "logs").Error, *_DAMAGED) as fault:
        cause = re.split(r"\n\s*\n|\nPossible", str(fault))[0].partition("Error: ")[2] or str(fault)
        cause = cause.replace(str(scratch), "the temporary folder")
        raise RewardError(f"it cannot be read: {' '.join(cause.split())[:400]}") from None


@contextlib.contextmanager
def _opened(path: Path, header_of: HeaderOf, scratch: Path) -> Iterator[Table]:
    files, suffix = files_of(path), _suffix(path)
    if path.is_dir() or suffix in _PARQUET:
        yield SqlTable(_with_partitions(path, files), files, header_of, scratch)
    elif suffix in _NUMPY:
        yield ArrayTable(numpy_arrays(path), header_of, scratch)
    elif suffix in _HDF5:
        with hdf5_arrays(path) as arrays:
            yield ArrayTable(arrays, header_of, scratch)
    elif suffix in _JSON:
        yield _json_table(path, header_of, scratch)
    else:
        yield _text_table(path, header_of, scratch)


def _with_partitions(folder: Path, files: list[Path]) -> str:
    """Inside the log's own folder, `episode=3/` is a column, as Spark and pandas write it."""
    inside = files[0].relative_to(folder).parts[:-1]
    keys = [found[1] for name in inside if (found := re.match(r"(\w+)=", name))]
    if not keys:
        return _READ_PARQUET
    columns = "".join(f""", regexp_extract(_file, '.*[/\\\\]{key}=([^/\\\\]*)', 1) AS "{key}\"""" for key in keys)
    others = ", ".join(f"'{key}'" for key in ("_file", *keys))
    return f"(SELECT COLUMNS(lambda c: c NOT IN ({others})){columns} FROM {_READ_PARQUET[:-1]}, filename = '_file'))"


def _json_table(path: Path, header_of: HeaderOf, scratch: Path) -> Table:
    """Lines of records, a list of records, or an object with a list for each column."""
    with open_text(path, "replace") as source, (copy := scratch / "rows.json").open("w", encoding="utf-8") as target:
        shutil.copyfileobj(source, target)
    with contextlib.suppress(json.JSONDecodeError):
        if _suffix(path) == ".json" and isinstance(whole := json.loads(copy.read_bytes(), object_hook=_as_list), dict):
            lists = {name: values for name, values in leaves("", whole) if isinstance(values, list)}
            arrays = {
                name: np.array([np.nan if one is None else one for one in values]) for name, values in lists.items()
            }
            return ArrayTable(arrays, header_of, scratch)
    return SqlTable(_READ_JSON, [copy], header_of, scratch)


def _as_list(record: dict[str, Any]) -> Any:
    """pandas writes a column as an object, by the numbers of its rows."""
    return list(record.values()) if record and all(map(str.isdigit, record)) else record


def _text_table(path: Path, header_of: HeaderOf, scratch: Path) -> Table:
    """A file of any other name."""
    with open_text(path) as file:
        start = file.read(100)
    if start.startswith("PAR1"):
        return SqlTable(_READ_PARQUET, [path], header_of, scratch)
    if _suffix(path) in (".yaml", ".yml"):
        raise RewardError(f"it is YAML, as a spec is; {_FORMATS}")
    if "\0" in start:
        raise RewardError(f"it is a binary file{_in_fact(path)}; {_FORMATS}")
    try:
        return TextTable(path, header_of, scratch)
    except NoKnownColumn:
        if start.lstrip().startswith(('{"', "[{")):
            return _json_table(path, header_of, scratch)
        if start.lstrip().startswith(("<", "%PDF", "{\\rtf", "#!", "#ROSBAG")):
            raise RewardError(f"it is a document or a program{_in_fact(path)}; {_FORMATS}") from None
        raise


def _in_fact(path: Path) -> str:
    puremagic = import_extra("puremagic", "logs")
    with contextlib.suppress(puremagic.PureError):
        return "".join(f" ({match.name})" for match in puremagic.magic_file(str(path))[:1])
    return ""
