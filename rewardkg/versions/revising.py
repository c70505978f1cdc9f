"""Start the next version of a reward in its own YAML file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg import api
from rewardkg.findings import KeyPath, RewardKGError, SpecNotFound
from rewardkg.semantics.difference import Bump, Difference, difference
from rewardkg.spec.authors import git_user
from rewardkg.spec.models import RewardSpec
from rewardkg.store.probes import has_probe
from rewardkg.store.runs import load_run
from rewardkg.store.store import Store, version_key
from rewardkg.versions.lineage import probes_on, runs_on
from rewardkg.versions.rewriting import rewrite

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
    author: str | None = None,
) -> Revision:
    """Edit the reward first, then call this. `evidence` is by default every run and probe on the parent.

    The author is by default git's user, and else stays as it is.
    """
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
        evidence = [run.id for run in runs_on(store, parent)] + [probe.id for probe in probes_on(store, parent)]
    else:
        for run in evidence:
            if not has_probe(store, run):
                load_run(store, run)

    # The parent's own drops are its record, and would excuse the same constraint again.
    kept_drops = {} if parent.version == spec.version else spec.provenance.drops
    provenance = {
        "author": (author or "").strip() or git_user(path.parent) or spec.provenance.author,
        "revises": parent.version,
        "reason": reason,
        "evidence": tuple(evidence),
        "drops": {**kept_drops, **(drops or {})},
    }
    version = _next_version(parent.version, min(bump, change.least_bump, key=_PARTS.index), store.versions(spec.name))
    changed = {key: new for key, new in provenance.items() if new != getattr(spec.provenance, key)}
    values: dict[KeyPath, Any] = {("provenance", key): new for key, new in changed.items()}
    if not provenance["author"]:
        raise RewardKGError(f"{path} has no author under `provenance`; give one with --author")
    expected = spec.model_copy(update={"version": version, "provenance": spec.provenance.model_copy(update=provenance)})
    rewrite(path, spec, {("version",): version, **values}, expected)
    return Revision(expected, change)


def _next_version(version: str, bump: Bump, taken: list[str]) -> str:
    while version in taken:
        parts, at = version_key(version), _PARTS.index(bump)
        version = ".".join(map(str, (*parts[:at], parts[at] + 1, 0, 0)[:3]))
    return version
