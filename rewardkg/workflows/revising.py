"""Start the next version of a reward in its own YAML file."""

from __future__ import annotations

import codecs
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg import api
from rewardkg.findings import InvalidReward, KeyPath, RewardKGError, SpecNotFound
from rewardkg.replacing import replacing
from rewardkg.semantics.difference import Bump, Difference, difference
from rewardkg.spec.editing import with_values
from rewardkg.spec.loader import read_reward
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.store.runs import load_run
from rewardkg.store.store import Store, version_key
from rewardkg.workflows.lineage import runs_on

_PARTS: tuple[Bump, ...] = ("major", "minor", "patch")


@dataclass(frozen=True)
class Revision:
    spec: RewardSpec
    difference: Difference


def revise(
    path: Path,
    store: Store,
    reason: str,
    evidence: Sequence[str] | None = None,
    drops: Mapping[str, str] | None = None,
    bump: Bump = "patch",
) -> Revision:
    """Edit the reward first, then call this. `evidence` is by default every run on the parent."""
    if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
        raise SpecNotFound(
            f"{path}: `revise` edits a YAML file of yours; `rewardkg library NAME > FILE` copies a bundled one"
        )
    if not reason.strip():
        raise RewardKGError("give the reason for the revision")
    spec = api.as_spec(path)
    parent = store.find(spec.name, spec.version) or store.find(spec.name, spec.provenance.revises)
    if parent is None:
        raise RewardKGError(f"{spec.name}@{spec.version} is not in {store.files.root}; publish it before you revise it")
    change = difference(parent, spec)
    if evidence is None:
        evidence = [run.id for run in runs_on(store, parent)]
    else:
        for run in evidence:
            load_run(store, run)

    # The parent's own drops are its record, and would excuse the same constraint again.
    kept_drops = {} if parent.version == spec.version else spec.provenance.drops
    provenance = {
        "revises": parent.version,
        "reason": reason,
        "evidence": tuple(evidence),
        "drops": {**kept_drops, **(drops or {})},
    }
    version = _next_version(parent.version, min(bump, change.least_bump, key=_PARTS.index), store.versions(spec.name))
    changed = {key: new for key, new in provenance.items() if new != getattr(spec.provenance, key)}
    values: dict[KeyPath, Any] = {("provenance", key): new for key, new in changed.items()}
    if (document := sources_of(spec).reward) and ("provenance",) not in document.entries:  # it has them by `extends`
        values = {("provenance",): changed}
    expected = spec.model_copy(update={"version": version, "provenance": spec.provenance.model_copy(update=provenance)})
    _rewrite(path.resolve(), spec, {("version",): version, **values}, expected)
    return Revision(expected, change)


def _next_version(version: str, bump: Bump, taken: list[str]) -> str:
    while version in taken:
        parts, at = version_key(version), _PARTS.index(bump)
        version = ".".join(map(str, (*parts[:at], parts[at] + 1, 0, 0)[:3]))
    return version


def _rewrite(path: Path, spec: RewardSpec, values: Mapping[KeyPath, Any], expected: RewardSpec) -> None:
    """The file is replaced only by text that reads back as exactly what was meant."""
    document, original = sources_of(spec).reward, path.read_bytes()
    assert document is not None
    with replacing(path) as draft:
        if not spec.provenance.author:
            raise RewardKGError(f"{path} has no author under `provenance`")
        encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
        draft.write_text(with_values(document, values), encoding, newline="\r\n" if b"\r\n" in original else "\n")
        try:
            is_faithful = read_reward(draft) == expected
        except InvalidReward:
            is_faithful = False
        if not is_faithful:
            wanted = ", ".join(f"{key[-1]}: {json.dumps(value)}" for key, value in values.items())
            raise RewardKGError(f"cannot edit {path} safely, so it is unchanged; set these by hand: {wanted}")
        shutil.copymode(path, draft)
