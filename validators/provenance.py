"""Hold a spec to versions that it does not name: one that it passes over, and its own state at a git revision."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from rewardkg.common.findings import Finding
from rewardkg.semantics.difference import difference
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.trees import Trees
from rewardkg.store.ancestry import as_revision_of, drops_since, is_numbered_by_the_store
from rewardkg.store.store import Store
from rewardkg.validators import shacl


def against_passed_over(spec: RewardSpec, store: Store) -> tuple[list[Finding], list[str]]:
    """Warnings and notes. A spec with a parent may be on a branch of its own, so only lost constraints are named."""
    earlier = None if spec.version in store.versions(spec.name) else store.passed_over(spec)
    if earlier is None:
        return [], []
    findings = [
        replace(one, severity="warning") for one in _as_revision(earlier, spec, drops_since(store, earlier, spec))
    ]
    if not spec.provenance.parents:
        return findings, [f"{spec.version} revises nothing, so it was held to {earlier.version}; see `rewardkg revise`"]
    findings = [finding for finding in findings if finding.rule == "constraint-dropped"]
    note = (
        f"{spec.version} passes over {earlier.version}; `rewardkg revise --merge {earlier.version}` makes that a parent"
    )
    return findings, [note] * bool(findings)


def against_base(spec: RewardSpec, store: Store, earlier: RewardSpec, found: list[Finding]) -> list[Finding]:
    """Add errors to those `found`. The change cannot excuse them, by `allow` or by its choice of parent."""
    if not difference(earlier, spec).kinds:
        return found
    excused = set()
    if earlier.version == spec.version:  # that the step is too small says it all
        excused.add("version-order")
    if is_numbered_by_the_store(store, earlier, spec) or any(finding.rule == "version-reused" for finding in found):
        excused |= {"version-order", "bump-too-small"}
    errors = [one for one in _as_revision(earlier, spec, drops_since(store, earlier, spec)) if one.rule not in excused]
    advice = (
        f"it is held to {earlier.version}, as it is at the base; to go back on purpose, use `rewardkg revise --revert`"
    )
    errors = [replace(one, help=advice) if one.rule == "version-order" else one for one in errors]
    said = {(one.rule, one.message) for one in errors}
    return [one for one in found if (one.rule, one.message) not in said] + errors


def _as_revision(earlier: RewardSpec, spec: RewardSpec, drops: Mapping[str, str]) -> list[Finding]:
    written = as_revision_of(earlier, spec, drops)
    return shacl.violations(written.graph, written.paths, Trees())
