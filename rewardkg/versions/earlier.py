"""A reward file as it is at a git revision, with the files that it names as they are there."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from rewardkg.common.findings import SpecNotFound
from rewardkg.common.git import read_at
from rewardkg.expr import limits
from rewardkg.library import bundled
from rewardkg.spec.editing import Editor
from rewardkg.spec.sources import Document

_LONGEST_CHAIN = 20


@dataclass(frozen=True)
class Revision:
    root: Path
    commit: str
    scratch: Path  # for the copies

    def copy_of(self, file: Path, depth: int = 0) -> Path | None:
        """None if it is not there. A file outside the repository has no history, and stands for itself.

        Raises RewardKGError if git cannot give it, or a file that it names.
        """
        found: bytes | Path | None = file
        if file.is_relative_to(self.root):
            found = read_at(self.root, self.commit, file.relative_to(self.root))
        if not isinstance(found, bytes):
            return found
        copy = self.scratch / f"{secrets.token_hex(8)}-{file.name}"
        copy.write_bytes(found)
        if file.suffix.lower() not in (".ttl", ".nt", ".jsonld") and depth < _LONGEST_CHAIN:
            self._point_at_copies(copy, file.parent, depth)
        return copy

    def _point_at_copies(self, copy: Path, folder: Path, depth: int) -> None:
        editor = Editor(Document.read(copy, limits.SPEC_BYTES))
        for key, library in (("environment", bundled("env")), ("extends", bundled("reward"))):
            if isinstance(editor.data, dict) and isinstance(name := editor.data.get(key), str):
                path = Path(os.path.normpath(folder / name))
                path = path if path.is_relative_to(self.root) else path.resolve()  # it may lead in by a link
                if (named := self.copy_of(path, depth + 1) or library.get(name)) is None:
                    raise SpecNotFound(f"its `{key}`, {name}, is not in git there")
                editor.set((key,), str(named))
        copy.write_text(editor.text, "utf-8")
