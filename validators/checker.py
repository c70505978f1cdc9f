"""Run every rule on a spec or a graph, and gather what they find."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from rdflib import Graph

from rewardkg.common.findings import Coverage, Finding, InvalidReward, Place, Report, TooLarge, did_you_mean, invalid
from rewardkg.graph.codecs import Writer
from rewardkg.graph.convert import from_graph, read_version, write_declared, write_whole
from rewardkg.graph.formats import mark_subjects
from rewardkg.semantics.prover import Prover
from rewardkg.spec.consistency import inconsistencies
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.resolved import ResolvedReward, resolve
from rewardkg.spec.sources import Document, Sources
from rewardkg.spec.trees import Trees, parse_all
from rewardkg.store.ancestry import add_ancestry
from rewardkg.store.store import Store
from rewardkg.validators import shacl
from rewardkg.validators.analyses import all_analyses
from rewardkg.validators.coverage import coverage
from rewardkg.validators.exploits import known_exploits
from rewardkg.validators.provenance import against_base, against_passed_over
from rewardkg.validators.rules import all_rules
from rewardkg.validators.staleness import stale_import, with_python_lines

if TYPE_CHECKING:
    from rewardkg.validators.team_rules import TeamRules

# After one of these the terms have no settled total, or the total no settled return.
_UNSETTLING = ("invalid-spec", "invalid-discount", "no-base-reward", "base-shaping-overlap")
_MISSPELT = 0.8  # how alike a name must be to a rule's


class Checked(NamedTuple):
    report: Report
    resolved: ResolvedReward | None  # None for a graph that holds no reward


@dataclass(frozen=True)
class Standards:
    """What a reward is held to, beside our own rules."""

    store: Store | None = None
    team: TeamRules | None = None
    earlier: RewardSpec | None = None  # its state at a git revision
    is_gate: bool = False  # whether a spec that lags behind its code is an error


_OURS_ALONE = Standards()


def check_spec(spec: RewardSpec, errors_only: bool = False, standards: Standards = _OURS_ALONE) -> Checked:
    """What is analysed here, and compiled later, is read back from the graph that the shapes were run on."""
    trees = parse_all(spec)
    written = write_declared(spec, trees)
    if not trees.findings and not any(inconsistencies(spec)):  # else the graph does not hold all of it
        spec = with_sources(from_graph(written.graph), sources_of(spec))
    resolved = resolve(spec)
    findings, notes = _by_shapes(resolved, written, standards)
    report = _analysed(resolved, findings, errors_only, sources_of(spec), standards=standards)
    return Checked(replace(report, notes=report.notes + notes), resolved)


def _by_shapes(resolved: ResolvedReward, written: Writer, standards: Standards) -> tuple[list[Finding], list[str]]:
    spec, store = resolved.spec, standards.store
    if store is None or resolved.findings:
        return shacl.violations(written.graph, written.paths, resolved.trees), []
    add_ancestry(written, spec, store)
    passed_over, notes = against_passed_over(spec, store)
    findings = shacl.violations(written.graph, written.paths, resolved.trees)
    said = {(finding.rule, finding.message) for finding in findings}
    findings += [finding for finding in passed_over if (finding.rule, finding.message) not in said]
    return against_base(spec, store, standards.earlier, findings) if standards.earlier else findings, notes


def check_environment(holder: RewardSpec) -> Report:
    """An environment file on its own, inside a reward with no terms, on which the shapes have nothing to say."""
    return _analysed(resolve(holder), [], False, sources_of(holder), is_reward=False)


def check_graph(
    graph: Graph, document: Document | None = None, errors_only: bool = False, standards: Standards = _OURS_ALONE
) -> Checked:
    sources = Sources(document)
    try:
        spec, paths = read_version(graph)
        resolved = resolve(spec)
    except InvalidReward as fault:
        findings = list(map(_with_its_place, fault.findings))
        if not isinstance(fault, TooLarge):
            findings += shacl.violations(graph, {}, Trees())
        return Checked(Report(list(map(sources.locate, findings))), None)

    # Another tool's graph may say more than was read from it, or leave out classes that the shapes rely on.
    is_our_writing = not resolved.findings and set(graph) == set(write_whole(resolved).graph)
    findings = [] if is_our_writing else shacl.violations(graph, paths, resolved.trees)
    broken = {finding.rule for finding in findings}
    on_our_writing, notes = _by_shapes(resolved, write_declared(spec, resolved.trees), standards)
    findings += [finding for finding in on_our_writing if finding.rule not in broken]
    if document:
        mark_subjects(document, paths)
    report = _analysed(resolved, findings, errors_only, sources, standards=standards)
    return Checked(replace(report, notes=report.notes + notes), resolved)


def _with_its_place(finding: Finding) -> Finding:
    """A graph that cannot be read has no lines to point at, so the message says where."""
    if not finding.place.path:
        return finding
    return invalid(f"{finding.place}: {finding.message}", finding.place, finding.help)


def _analysed(
    resolved: ResolvedReward,
    by_shapes: list[Finding],
    errors_only: bool,
    sources: Sources,
    is_reward: bool = True,
    standards: Standards = _OURS_ALONE,
) -> Report:
    findings = [*resolved.findings, *by_shapes]
    is_whole = is_reward and not resolved.findings and not any(finding.rule in _UNSETTLING for finding in findings)
    prover = Prover(resolved)
    for analysis, finds_errors, needs_whole in all_analyses():
        if (finds_errors or not errors_only) and (is_whole or not needs_whole):
            try:
                findings.extend(analysis(prover))
            except InvalidReward as fault:
                findings.extend(fault.findings)
    covered = Coverage()
    if is_whole and not errors_only:
        covered, unseen = coverage(prover)
        findings += unseen
    if not errors_only:
        stale, notes = stale_import(resolved.spec)
        findings += [replace(one, severity="error") if standards.is_gate else one for one in stale]
        prover.notes |= dict.fromkeys(notes)
    if standards.store and is_whole and not errors_only:
        exploits, notes = known_exploits(resolved, standards.store)
        findings += exploits
        prover.notes |= dict.fromkeys(notes)
    if standards.team and not resolved.findings:
        broken, notes = standards.team.findings(resolved, standards.store)
        findings += broken
        prover.notes |= dict.fromkeys(notes)
    findings = _without_echoes(findings)
    findings.extend(_bad_allowances(resolved.spec, standards.team, prover.note))
    kept = (f for f in findings if f.severity == "error" or not resolved.spec.allow.get(f.rule, "").strip())
    located = with_python_lines(resolved.spec, map(sources.locate, dict.fromkeys(kept)))
    return Report(
        sorted(located, key=lambda f: (f.file or "", f.line or 0, f.column or 0)), list(prover.notes), covered
    )


def _without_echoes(findings: list[Finding]) -> list[Finding]:
    """A lost minus is one fault, however many rules see what follows from it."""
    found = {one.place.path for one in findings if one.rule == "unbounded-bonus"}
    return [
        one for one in findings if one.rule not in ("inverted-term", "pays-round-trips") or one.place.path not in found
    ]


def _bad_allowances(spec: RewardSpec, team: TeamRules | None, note: Callable[[str], None]) -> Iterator[Finding]:
    known = {*all_rules(), *(team.names if team else ())}
    for name, reason in spec.allow.items():
        place = Place(("allow", name), on_key=True)
        if name not in known and (team or difflib.get_close_matches(name, known, cutoff=_MISSPELT)):
            yield invalid(f"there is no rule `{name}`", place, did_you_mean(name, known))
        elif name in all_rules() and all_rules()[name].severity == "error":
            yield invalid(f"`{name}` is an error, and errors cannot be silenced", place)
        elif not reason.strip():
            yield invalid(f"say why `{name}` may be silenced", place)
        elif name not in known:
            note(f"`allow` names `{name}`, which is taken for a rule of your team's, since no shapes were given")
