"""Start the next version of a reward: as a new spec, or in its own YAML file."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rewardkg.checking import api
from rewardkg.common.findings import InvalidReward, KeyPath, RewardKGError, SpecNotFound
from rewardkg.common.git import git, repository_root
from rewardkg.semantics.difference import Bump
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.authors import git_user
from rewardkg.spec.models import Provenance, RewardSpec, sources_of
from rewardkg.spec.python_specs import python_spec
from rewardkg.store.binding import Binding, version_key
from rewardkg.store.probes import has_probe
from rewardkg.store.runs import load_run
from rewardkg.store.store import Store, open_store
from rewardkg.versions.earlier import Revision
from rewardkg.versions.lineage import probes_on, runs_on
from rewardkg.versions.numbering import PARTS, next_version
from rewardkg.versions.rewriting import rewrite


def revise(
    spec: api.Source,
    reason: str,
    store: api.StoreLike | None = None,
    *,
    evidence: Sequence[str] | None = None,
    drops: Mapping[str, str] | None = None,
    bump: Bump = "patch",
    author: str | None = None,
    merge: str | Sequence[str] = (),
    revert: bool = False,
) -> RewardSpec:
    """Make the next version of an edited reward: its number, parents, reason and evidence. Nothing is written.

    Args:
        spec: Anything that `check` takes. Its `version`, or else what it `revises`, is the published parent.
        reason: What was wrong with the version before.
        store: Where the parent is published.
        evidence: Ids of runs and probes; by default, all of the parents'.
        drops: For each constraint that is gone or altered, why.
        bump: Raise at least this part: "major", "minor" or "patch".
        author: By default git's user, and else the spec's.
        merge: Published versions of other branches, which become parents too.
        revert: The spec is an older design, brought back. It then revises the newest version.

    Raises:
        SpecNotFound: If a parent or a piece of evidence is not in the store.
        RewardKGError: If there is no reason or no author, or the reward was never published.
    """
    store = open_store(store)
    if not reason.strip():
        raise RewardKGError("give the reason for the revision")
    if bump not in PARTS:
        raise RewardKGError(f"`bump` is major, minor or patch, not {bump!r}")
    spec = api.as_spec(spec, store)
    parents = _parents(spec, store, [merge] if isinstance(merge, str) else merge, revert)
    if evidence is None:
        runs = [run.id for parent in parents for run in runs_on(store, parent, any_code=True)]
        probes = [probe.id for parent in parents for probe in probes_on(store, parent, any_code=True)]
        evidence = list(dict.fromkeys(runs + probes))
    else:
        for run in evidence:
            if not has_probe(store, run):
                load_run(store, run)
    document = sources_of(spec).reward
    author = (
        (author or "").strip() or git_user(Path(document.file).parent if document else Path()) or spec.provenance.author
    )
    if not author:
        raise RewardKGError(f"{spec.name} has no author under `provenance`; give one with --author")

    # A published version's own drops are its record, and would excuse the same constraint again.
    taken = store.versions(spec.name)
    kept_drops = {} if spec.version in taken else spec.provenance.drops
    provenance = Provenance(
        author=author,
        source=spec.provenance.source,
        revises=[parent.version for parent in parents],
        reason=reason,
        evidence=evidence,
        drops={**kept_drops, **(drops or {})},
    )
    return spec.model_copy(update={"version": next_version(spec, parents, taken, bump), "provenance": provenance})


def _parents(spec: RewardSpec, store: Store, merge: Sequence[str], revert: bool) -> list[RewardSpec]:
    published = store.versions(spec.name)
    own = [spec.version] if spec.version in published else [one for one in spec.provenance.parents if one in published]
    if not (versions := published[-1:] if revert else own):
        raise RewardKGError(f"{spec.name}@{spec.version} is not in {store.files.root}; publish it before you revise it")
    versions = sorted({*versions, *(one.removeprefix(f"{spec.name}@") for one in merge)}, key=version_key)
    parents = [store.version(spec.name, version) for version in versions]
    # One that another descends from adds nothing, and would ask again for reasons that were given.
    older = Binding(store.files).ancestors(spec.name, [one for parent in parents for one in parent.provenance.parents])
    return [parent for parent in parents if parent.version not in older] or parents


def _being_merged(path: Path, name: str, store: Store) -> list[str]:
    """While git is merging, the published versions that each side had in this file. A number may have changed since."""
    root = repository_root(path.parent)
    if root is None or not git("rev-parse", "--verify", "MERGE_HEAD", folder=root):
        return []
    binding, versions = Binding(store.files), []
    for side in ("HEAD", "MERGE_HEAD"):
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(InvalidReward, SpecNotFound, ValueError):
            then = api.as_spec(Revision(root, side, Path(scratch)).copy_of(path.resolve()) or Path(scratch))
            formula = meaning_of(then).fingerprint
            same = [
                one
                for one in store.versions(name)
                if binding.identity(f"versions/{name}/{one}.ttl").fingerprint == formula
            ]
            versions += [then.version] if then.version in same else same[-1:]
    return versions


def revise_file(path: Path, reason: str, store: Store, **options: Any) -> RewardSpec:
    """Only `version` and the keys under `provenance` are rewritten. The options are those of `revise`."""
    if not python_spec(path) and (not path.is_file() or path.suffix.lower() not in (".yaml", ".yml")):
        raise SpecNotFound(
            f"{path}: `revise` edits a YAML file of yours; `rewardkg library NAME > FILE` copies a bundled one"
        )
    spec = api.as_spec(path)
    if not python_spec(path) and not options.get("merge"):
        options["merge"] = _being_merged(path, spec.name, store)
    revised = revise(spec, reason, store, **options)
    changed = {key: new for key, new in revised.provenance if new != getattr(spec.provenance, key)}
    values: dict[KeyPath, Any] = {("provenance", key): new for key, new in changed.items()}
    if not python_spec(path):
        rewrite(path, spec, {("version",): revised.version, **values}, revised)
    return revised
