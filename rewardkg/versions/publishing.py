"""Bind a name and a version to a meaning, for good."""

from __future__ import annotations

import dataclasses

from rewardkg.checking import api
from rewardkg.common.findings import InvalidReward, Report
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.authors import git_user
from rewardkg.spec.python_specs import python_spec
from rewardkg.store.marks import Mark, add_mark
from rewardkg.store.store import open_store
from rewardkg.validators.checker import Standards
from rewardkg.versions.marking import commit_at


@dataclasses.dataclass(frozen=True)
class Publication:
    """The result of `publish`."""

    name: str
    version: str
    fingerprint: str
    is_new: bool  # False if the store already had this version, with this meaning
    report: Report


def publish(spec: api.Source, store: api.StoreLike | None = None, *, shapes: api.Paths = ()) -> Publication:
    """Check a reward against the store, and add it as a version. Publishing the same reward again does nothing.

    Args:
        spec: Anything that `check` takes.
        store: The store's folder, which is made if it is not there.
        shapes: Files of a team's own SHACL rules, beside those that the nearest pyproject.toml names.

    Raises:
        InvalidReward: If the reward has an error, or the version that it revises is not in the store.
        StoreError: If the store is damaged or cannot be written. It is then as it was.
    """
    store = open_store(store)
    folder = api.folder_of(spec)
    spec = api.read(spec, store) if python_spec(spec) else spec  # so that its file is run once
    report = api.check_against(spec, Standards(store, api.team_rules_for(folder, shapes), is_gate=True))
    if not report.ok:
        raise InvalidReward(report.errors)
    spec = api.as_spec(spec, store)
    if len(store.named_parents(spec)) < len(spec.provenance.parents):
        unsilenced = api.check(spec.model_copy(update={"allow": {}}), store).findings
        raise InvalidReward(
            dataclasses.replace(f, severity="error") for f in unsilenced if f.rule == "parent-unavailable"
        )
    is_new = store.add_version(spec)
    fingerprint = meaning_of(spec).fingerprint
    if not is_new and meaning_of(store.version(spec.name, spec.version)).fingerprint != fingerprint:
        raise InvalidReward(api.check(spec, store).errors)  # a rival published it since the check
    if is_new:
        by = git_user(folder) or str(spec.provenance.author)
        add_mark(store, Mark("published", spec.name, by, store.keep_version(spec), commit=commit_at(store)))
    return Publication(spec.name, spec.version, fingerprint, is_new, report)
