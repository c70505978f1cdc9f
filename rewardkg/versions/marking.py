"""Record a decision: that a version or a run is approved, deployed or withdrawn, or that a run is removed."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal, get_args

from rewardkg.checking import api
from rewardkg.common.findings import InvalidReward, RewardKGError, SpecNotFound
from rewardkg.common.git import git
from rewardkg.spec.authors import git_user
from rewardkg.store.binding import Binding, is_lost
from rewardkg.store.comparisons import compared_runs, comparison_file
from rewardkg.store.identity import iri_of
from rewardkg.store.marks import Mark, add_mark, mark_file, marks_of, write_mark
from rewardkg.store.probes import file_of, has_probe, load_probe, probe_file
from rewardkg.store.runs import attachment_file, has_run, load_run, run_file, runs_of
from rewardkg.store.store import Store, open_store, stored_name
from rewardkg.verdicts.records import StoredVersion

Status = Literal["approved", "deployed", "withdrawn"]


def mark(
    subject: str,
    status: Status,
    store: api.StoreLike | None = None,
    *,
    note: str | None = None,
    link: str | None = None,
    by: str | None = None,
    shapes: api.Paths = (),
) -> Mark:
    """Record that a published version, or a run's policy, is approved, deployed or withdrawn.

    Args:
        subject: A published `name@version`, or a run's id.
        status: "approved", "deployed" or "withdrawn".
        store: Where the subject is recorded.
        note: Why, or where to.
        link: The address of a review or a ticket.
        by: Who says so; by default, git's user.
        shapes: Files of a team's own SHACL rules, beside those in pyproject.toml.

    Raises:
        SpecNotFound: If the store has no such version or run.
        InvalidReward: If the mark would break one of the team's rules. Nothing is then recorded.
    """
    store = open_store(store)
    if status not in get_args(Status):
        raise RewardKGError(f"a status is approved, deployed or withdrawn, not {status!r}")
    if link is not None and not re.fullmatch(r"(?i)https?://[^\s<>\"]+", link):
        raise RewardKGError(f"the link {link!r} is not an http or https address")
    version: StoredVersion | None
    if named := stored_name(subject):
        reward, version, run = named[0], store.keep_version(store.version(*named)), None
    elif has_run(store, subject):
        judged = load_run(store, subject)
        reward, run = (judged.trained_on or judged.version).reward, subject
        version = judged.trained_on and _as_published(store, judged.trained_on)
    else:
        raise SpecNotFound(f"`{subject}` is no run in {store.files.root}; give a run's id, or NAME@VERSION")
    made = Mark(status, reward, _who(store, by), version, run, commit_at(store), note, link)
    if team := api.team_rules_for(store.files.root, shapes):
        findings = team.on_records(store, [], {mark_file(made): write_mark(made)}, [reward])
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise InvalidReward(errors)
    return add_mark(store, made)


def remove(record: str, reason: str, store: Store, by: str | None = None) -> Mark:
    """Delete a run or a probe, with its files and the comparisons that it is in. A mark says who did, and why."""
    if not reason.strip():
        raise RewardKGError("give the reason for the removal")
    word: str
    if has_probe(store, record):
        probe = load_probe(store, record)
        version, word, files = (
            probe.version,
            probe.result,
            [probe_file(record), *(file_of(record, one) for one in probe.hashes)],
        )
    else:
        run = load_run(store, record)
        _refuse_if_needed(store, record)
        compared = (
            one for one, groups in compared_runs(store).items() if any(record in ids for ids in groups.values())
        )
        files = [
            *map(comparison_file, compared),
            run_file(record),
            *(attachment_file(record, kind) for kind in run.hashes),
        ]
        version, word = run.version, run.verdict.word
    note = f"{reason.strip()} (it was {word})"
    made = add_mark(
        store,
        Mark("removed", version.reward, _who(store, by), version, record, commit_at(store), note, None, tuple(files)),
    )
    for file in files:
        (store.files.root / file).unlink(missing_ok=True)
    return made


def _refuse_if_needed(store: Store, run: str) -> None:
    if later := [one.id for one in runs_of(store) if one.reevaluates == run]:
        raise RewardKGError(f"run {later[0]} judged the policy of {run} again; remove that one first")
    statuses = [one.status for one in marks_of(store) if one.run == run and one.status in ("deployed", "withdrawn")]
    if statuses[-1:] == ["deployed"]:
        raise RewardKGError(f"run {run} is deployed; mark it withdrawn first")


def _as_published(store: Store, version: StoredVersion) -> StoredVersion:
    """A draft's formula may have been published since."""
    if is_lost(version.iri):
        raise RewardKGError(f"it was trained on {version}; `rewardkg reconcile` looks for it")
    binding = Binding(store.files)
    formula = binding.identity(version.file).fingerprint
    same = [file for file in binding.designs(version.reward) if binding.identity(file).fingerprint == formula]
    file = same[0] if version.file.startswith("drafts/") and same[0].startswith("versions/") else version.file
    return StoredVersion(iri_of(file), file, formula)


def _who(store: Store, by: str | None) -> str:
    if name := (by or "").strip() or git_user(_folder(store)):
        return name
    raise RewardKGError("git has no user.name, so say who this is with --by NAME")


def commit_at(store: Store) -> str | None:
    return git("rev-parse", "HEAD", folder=_folder(store))


def _folder(store: Store) -> Path:
    return store.files.root if store.files.root.is_dir() else Path()
