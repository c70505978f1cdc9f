"""The key `imported`: what the code was when it was last read, and what was written from it.

It says where a spec came from, and is no part of the spec's value, its graph or its fingerprint.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from rewardkg.common.settings import folders_above
from rewardkg.source.loaded import absolute
from rewardkg.source.reach import Root

KEY = "imported"
COMMENT = "What the code was when it was last read. `rewardkg sync` keeps this; in a git conflict, take either side."
_Table = dict[str, dict[str, str]]


class Written(BaseModel, extra="forbid"):
    """Kept by `rewardkg sync`."""

    roots: list[str] = []
    code: _Table = {}
    wrote: _Table = {}
    places: dict[str, dict[str, Annotated[str, Field(pattern=r"@\d{1,9}$")]]] = {}


class Site(NamedTuple):
    """A node of a definition's syntax tree, by its position among the others."""

    file: Path
    definition: str
    position: int


@dataclass(frozen=True)
class ImportRecord:
    """What the code was when it was last imported.

    Its paths are absolute. In a file they start from that file's folder.
    """

    roots: list[Root]
    code: dict[Path, dict[str, str]]  # the hash of each definition
    wrote: dict[tuple[str, str], dict[str, str]]  # the token of each key of each entry
    places: dict[tuple[str, str], Site]  # by entry; under `weights`, the number that sets a term's weight

    def as_data(self, folder: Path) -> dict[str, Any]:
        def named(file: Path) -> str:
            return Path(os.path.relpath(file, absolute(folder))).as_posix()

        written = Written(
            roots=[f"{named(file)}:{name}" for file, name in self.roots],
            code={named(file): hashes for file, hashes in self.code.items()},
        )
        for (section, name), tokens in self.wrote.items():
            written.wrote.setdefault(section, {})[name] = " ".join(f"{key}={one}" for key, one in tokens.items())
        for (section, name), site in self.places.items():
            written.places.setdefault(named(site.file), {})[f"{section}.{name}"] = f"{site.definition}@{site.position}"
        return written.model_dump(exclude_defaults=True)

    @staticmethod
    def read(written: Written, folder: Path) -> ImportRecord:
        """A spec that was moved finds its code from the folders above it, or from the working folder."""
        start = _first_holding(written.code, [folder, *folders_above(folder), Path()]) or folder
        roots = [root.rpartition(":") for root in written.roots]
        return ImportRecord(
            [Root(absolute(start / file), name) for file, _, name in roots],
            {absolute(start / file): hashes for file, hashes in written.code.items()},
            {
                (section, name): dict(pair.partition("=")[::2] for pair in tokens.split())
                for section, entries in written.wrote.items()
                for name, tokens in entries.items()
            },
            {
                key.partition(".")[::2]: Site(absolute(start / file), at.rpartition("@")[0], int(at.rpartition("@")[2]))
                for file, sites in written.places.items()
                for key, at in sites.items()
            },
        )


def _first_holding(files: Iterable[str], folders: Iterable[Path]) -> Path | None:
    return next((one for one in folders if any(os.path.isfile(one / file) for file in files)), None)  # noqa: PTH113
