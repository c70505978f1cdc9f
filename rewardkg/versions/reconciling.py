"""Keep both formulas, where two branches have published one number."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import RewardKGError, StoreError
from rewardkg.common.git import blob, git
from rewardkg.graph.convert import from_turtle
from rewardkg.spec.authors import git_user
from rewardkg.spec.models import RewardSpec
from rewardkg.store.binding import Binding, is_lost, version_key
from rewardkg.store.identity import file_of, identity_of
from rewardkg.store.marks import Mark, add_mark
from rewardkg.store.store import Store
from rewardkg.versions.marking import commit_at
from rewardkg.versions.numbering import next_version, raised

Side = Literal["ours", "theirs"]
_STAGES: dict[Side, str] = {"ours": ":2", "theirs": ":3"}  # of a file in conflict, in git's index
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass
class Reconciled:
    kept: dict[str, Side] = field(default_factory=dict)  # by file, the side that keeps its number
    renumbered: list[tuple[str, RewardSpec]] = field(default_factory=list)  # each with the number that it had
    not_found: list[str] = field(default_factory=list)  # records whose formula git does not have either


def reconcile(store: Store, keep: Side | None = None) -> Reconciled:
    """Settle the numbers that two branches published.

    It works during a merge, or at any time after one. Only files in conflict are changed, and nothing is staged.
    """
    files, done = store.files, Reconciled()
    if not files.exists() or git("rev-parse", "HEAD", folder=files.root) is None:
        raise RewardKGError(f"`reconcile` reads git's history, and {files.root} is no store in a git repository")
    unmerged = git("diff", "--name-only", "--relative", "--diff-filter=U", "-z", "versions", folder=files.root) or ""
    wanted: dict[str, set[str]] = {}  # for a version's file, the fingerprints that it has had and must not lose
    for name in filter(None, unmerged.split("\0")):
        if not _is_whole(store, name):
            done.kept[name] = keep or _side_of_the_main_branch(store, name)
            with replacing(files.root / name) as partial:
                partial.write_bytes(blob(f"{_STAGES[done.kept[name]]}:./{name}", files.root) or b"")
        wanted[name] = {identity_of(name, body).fingerprint for body in _bodies(store, name, list(_STAGES.values()))}
    for _, iri, fingerprint in _lost(store):
        wanted.setdefault(file_of(iri), set()).add(fingerprint)

    for name in sorted(wanted, key=lambda name: version_key(name.split("/")[2])):  # parents first
        commits = git("log", "--all", "--reflog", "--full-history", "--format=%H", "--", name, folder=files.root)
        for body in _bodies(store, name, [*_STAGES.values(), *(commits or "").split()]):
            if identity_of(name, body).fingerprint in wanted[name] and (spec := _added_again(store, name, body)):
                done.renumbered.append((name.split("/")[2].removesuffix(".ttl"), spec))
    done.not_found = sorted({name for name, _, _ in _lost(store) if not name.startswith("marks/")})
    return done


def _is_whole(store: Store, name: str) -> bool:
    with contextlib.suppress(StoreError):
        return bool(store.files.read(name))
    return False


def _side_of_the_main_branch(store: Store, name: str) -> Side:
    """A number that the main branch has published must keep its formula, or the gate fails."""
    on_main = next(filter(None, (blob(f"{branch}:./{name}", store.files.root) for branch in _MAIN_BRANCHES)), None)
    return "theirs" if on_main and on_main == blob(f":3:./{name}", store.files.root) else "ours"


def _bodies(store: Store, name: str, revisions: list[str]) -> Iterator[bytes]:
    for data in dict.fromkeys(blob(f"{revision}:./{name}", store.files.root) for revision in revisions):
        with contextlib.suppress(StoreError):
            yield store.files.unsealed(name, data or b"")


def _lost(store: Store) -> Iterator[tuple[str, str, str]]:
    """Each record whose formula no version has, with the IRI that it names and that formula's fingerprint."""
    binding = Binding(store.files)
    for name in store.files.names():
        identity = binding.identity(name)
        for iri, holder in binding.moves(name, identity).items():
            if is_lost(holder):
                yield name, iri, identity.uses[iri]


def _added_again(store: Store, name: str, body: bytes) -> RewardSpec | None:
    """None if some version has this formula already."""
    binding, fingerprint = Binding(store.files), identity_of(name, body).fingerprint
    spec = from_turtle(binding.bound(name, body))
    published = (one for one in binding.designs(spec.name) if one.startswith("versions/"))
    if any(binding.identity(one).fingerprint == fingerprint for one in published):
        return None
    if name.startswith("drafts/"):
        store.keep_version(spec)
        return None
    taken, version = store.versions(spec.name), spec.version
    if version in taken and (parents := store.named_parents(spec)):
        version = next_version(spec, parents, taken)
    while version in taken:
        version = raised(version, "major")
    renumbered = spec.model_copy(update={"version": version})
    store.add_version(renumbered, is_a_sibling=True)
    by = git_user(store.files.root) or str(spec.provenance.author)
    note = f"it was {spec.version} on another branch"
    add_mark(
        store, Mark("published", spec.name, by, store.keep_version(renumbered), commit=commit_at(store), note=note)
    )
    return renumbered
