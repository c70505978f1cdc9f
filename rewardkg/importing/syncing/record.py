"""What an import notes of the code that it read, so that a later change can be found without running anything."""

from __future__ import annotations

import linecache
import os
import re
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardkg.importing.interpreter.source_code import is_as_written
from rewardkg.importing.names import Spot
from rewardkg.importing.syncing.places import places_of
from rewardkg.source.loaded import absolute, registrations, roots_of, users_roots, with_all_roots
from rewardkg.source.modules import short_hash
from rewardkg.source.reach import BYTES, Reach, Root, hash_of_bytes, is_users
from rewardkg.spec.entries import Key, entries_of, tokens
from rewardkg.spec.import_record import ImportRecord
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, with_sources
from rewardkg.spec.sources import Sources

_OUTDATED = "outdated"  # in place of the hash of code that was edited after Python had loaded it


@dataclass
class CodeRead:
    parts: Sequence[Any]  # the functions, classes and objects that were read, the main one first
    followed: Iterable[types.CodeType]
    spots: Mapping[Key, Sequence[Spot]]  # where each term and ending is computed
    hashes: Mapping[str, str] = field(default_factory=dict)  # by `from`, of opaque signals that have code of their own
    knows_gamma: bool = False


def recorded(data: dict[str, Any], read: CodeRead) -> RewardSpec:
    """The spec, with the record of its import, and the hash of the code behind each opaque signal."""
    environment = data["environment"]
    task = environment.get("gymnasium") or environment.get("mjlab")
    options = environment.get("options") or {}
    roots = [*registrations(task), *users_roots(read.parts), *_settings_files(options)]
    roots = with_all_roots(roots, users_roots(read.followed))
    paid = " ".join([*(term["expr"] for term in data["base"].values()), *data["define"].values()])
    for name, signal in environment["signals"].items():
        if signal.get("kind") == "reward" and name in re.findall(r"\w+", paid):
            signal["code"] = read.hashes.get(signal.get("from")) or code_hash(read.parts[0], roots)
    spec = validate(RewardSpec, data, Sources())
    reach = Reach(roots)
    code = reach.hashes()
    code = {file: {**code.get(file, {}), BYTES: hash_of_bytes(file) or ""} for file in sorted({*code, *reach.modules})}
    for file in {absolute(one.co_filename) for one in read.followed if _is_outdated(one)} & code.keys():
        code[file] = dict.fromkeys(code[file], _OUTDATED)
    wrote = {key: tokens(keys) for key, keys in entries_of(spec).items()}
    if not read.knows_gamma:
        del wrote["settings", "gamma"]
    return with_sources(spec, Sources(imported=ImportRecord(roots, code, wrote, places_of(spec, reach, read.spots))))


def code_hash(thing: Any, roots: Iterable[Root] = (), given: str = "") -> str:
    """Hash a function or a class with all that it reaches, and the arguments that it is `given`, as text."""
    own = roots_of([thing])
    whole = Reach(with_all_roots([*own, *roots])).hash()
    return short_hash(whole + given + ("" if own else _compiled(getattr(thing, "__code__", None))), 12)


def _compiled(code: Any) -> str:
    """For a function that was typed at a prompt, and so has no file."""
    if not isinstance(code, types.CodeType):
        return repr(code)
    return repr([code.co_code, code.co_names, [_compiled(one) for one in code.co_consts]])


def _settings_files(options: Mapping[str, Any]) -> list[Root]:
    named = (
        one for one in options.values() if isinstance(one, str) and one.endswith((".yaml", ".yml", ".json", ".toml"))
    )
    return [Root(absolute(one), "") for one in named if os.path.isfile(one)]  # noqa: PTH113 (it takes any text)


def _is_outdated(code: types.CodeType) -> bool:
    if not is_users(absolute(code.co_filename)):
        return False
    linecache.checkcache(code.co_filename)
    return not is_as_written(code, "".join(linecache.getlines(code.co_filename)))
