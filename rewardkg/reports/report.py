"""`report`: gather what the report shows from a store, and write it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rewardkg.checking import api
from rewardkg.checking.summary import reward_formula, term_formula
from rewardkg.common.atomic_files import output_file
from rewardkg.common.findings import RewardKGError, SpecNotFound
from rewardkg.library import bundled
from rewardkg.reports.charts import charts, term_curves, term_hues
from rewardkg.reports.next_step import next_step
from rewardkg.reports.page import Section, render
from rewardkg.semantics.difference import as_written, difference
from rewardkg.spec.models import RewardSpec, value_of
from rewardkg.spec.resolved import resolve_whole
from rewardkg.store.binding import Binding, is_lost
from rewardkg.store.comparisons import compared_runs
from rewardkg.store.probes import probe_attachment, probes_of
from rewardkg.store.runs import attachment, has_run, load_run
from rewardkg.store.store import Store, open_store, stored_name
from rewardkg.verdicts.comparison import compare
from rewardkg.verdicts.confidence import confidence, exploit_among, longest, why_missed
from rewardkg.verdicts.records import Comparison, Run
from rewardkg.versions.lineage import VersionHistory, lineage, probes_meaning, reward_names, runs_meaning

Subject = str | os.PathLike[str] | RewardSpec
_DEFAULT_FILE = "report.html"
_MOST_CURVES = 10


def report(
    subjects: Subject | Sequence[Subject] = (),
    output: str | os.PathLike[str] = _DEFAULT_FILE,
    store: api.StoreLike | None = None,
    *,
    force: bool = False,
) -> Path:
    """Write one HTML file that works offline, with curves, verdicts, the lineage and findings, and give its path.

    Args:
        subjects: A reward's name or a spec brings in its whole lineage, and the id of a run or a probe its own version.
            By default, every reward in the store.
        output: The file to write.
        store: Where the records are.
        force: Replace the file even if it is a spec, a log or read-only.

    Raises:
        SpecNotFound: If the store has nothing on these subjects.
    """
    listed = [subjects] if isinstance(subjects, str | os.PathLike | RewardSpec) else subjects
    names = [one.name if isinstance(one, RewardSpec) else os.fspath(one) for one in listed]
    _write(open_store(store), names, Path(output), force)
    return Path(output)


def _write(store: Store, subjects: Sequence[str], path: Path, force: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise RewardKGError(f"{path}: the report is HTML, so name the file *.html")
    if not (known := reward_names(store)):
        raise SpecNotFound(f"there is no reward in {store.files.root}; `train` or `publish` one, or give `--store`")
    with output_file(path, "report", force, is_default_name=path == Path(_DEFAULT_FILE)) as partial:
        rewards = {}
        formulas = _formulas_of_runs(store, subjects)
        for name in dict.fromkeys(_reward_of(store, subject, known) for subject in subjects or known):
            entries = lineage(store, name, formulas=formulas)
            cited = {run.id: entry for entry in entries for run in entry.runs}
            cited |= {probe.id: entry for entry in entries for probe in entry.probes}
            is_whole = not subjects or any(
                one not in cited and _reward_of(store, one, known) == name for one in subjects
            )
            if chosen := [entry for entry in entries if is_whole or any(cited.get(one) is entry for one in subjects)]:
                published = {entry.fingerprint for entry in chosen if not entry.draft}
                # A draft that was only probed, and then published, is shown as that version.
                chosen = [one for one in chosen if not one.draft or one.runs or one.fingerprint not in published]
                hues = term_hues([store.read_spec(entry.file) for entry in chosen])
                rewards[name] = [_section(store, entry, entries, subjects, hues) for entry in chosen]
        if not rewards:
            raise SpecNotFound(f"{store.files.root} has no finished run or published version to report on")
        shown = {run.id for sections in rewards.values() for section in sections for run in section.runs}
        partial.write_text(render(rewards, _comparisons(store, shown)), encoding="utf-8")


def _formulas_of_runs(store: Store, subjects: Sequence[str]) -> set[str]:
    """Empty unless each subject is a run that has its version, since then more than those versions is shown."""
    if not all(has_run(store, subject) for subject in subjects):
        return set()
    versions = [load_run(store, subject).version for subject in subjects]
    if any(not store.files.has(version.file) for version in versions):
        return set()
    return {Binding(store.files).identity(version.file).fingerprint for version in versions}


def _reward_of(store: Store, subject: str, known: list[str]) -> str:
    if subject in known:
        return subject
    if has_run(store, subject):
        return load_run(store, subject).version.reward
    if probe := next((one for one in probes_of(store) if one.id == subject), None):
        return probe.version.reward
    is_spec = stored_name(subject) or Path(subject).suffix or subject in bundled("reward")
    return api.load(subject, store).name if is_spec else subject


def _section(
    store: Store,
    entry: VersionHistory,
    entries: list[VersionHistory],
    subjects: Sequence[str],
    hues: Mapping[str, int],
) -> Section:
    spec = store.read_spec(entry.file)
    parent = (store.find(spec.name, spec.version) if entry.draft else None) or store.find(
        spec.name, next(reversed(spec.provenance.parents or entry.parents), None)
    )
    resolved = resolve_whole(spec)
    findings = api.own_findings(spec.model_copy(update={"allow": {}})).findings
    featured = _featured(entry.runs, subjects)
    pictures, by_term, poses = [], [], None
    if featured:
        drawn = {run.id: run for run in (*entry.runs[-_MOST_CURVES:], featured)}
        curves = [(run, json.loads(attachment(store, run, "curve"))) for run in drawn.values() if "curve" in run.hashes]
        pictures = charts(spec, featured, curves, hues)
        by_term = term_curves(spec, next((curve for run, curve in curves if run is featured), []))
        poses = json.loads(attachment(store, featured, "poses")) if "poses" in featured.hashes else None
    probes = probes_meaning(entries, entry.fingerprint)
    shown = [one for one in entry.probes if not one.is_of_other_code] or probes or entry.probes
    probe = exploit_among(shown) or next(reversed(shown), None)
    probe_poses = {}
    for side in probe.behaviours if probe else ():
        if probe and f"{side}.json" in probe.hashes:
            probe_poses[side] = json.loads(probe_attachment(store, probe, f"{side}.json"))
    formulas = {payment.name: term_formula(resolved, payment) for payment in resolved.payments}
    unsilenced = [finding for finding in findings if finding.rule not in spec.allow]
    return Section(
        spec=spec,
        label=f"{spec.version}, draft {entry.short_fingerprint}" if entry.draft else spec.version,
        parent=parent.version if parent else None,
        difference=difference(parent, spec) if parent else None,
        findings=findings,
        confidence=confidence(
            resolved,
            unsilenced,
            runs_meaning(entries, entry.fingerprint),
            probes,
        ),
        runs=entry.runs,
        marks=entry.marks,
        featured=featured,
        charts=pictures,
        hues=hues,
        poses=poses,
        probe=probe,
        probe_poses=probe_poses,
        why_missed=why_missed(featured, probes) if featured else (),
        term_curves=by_term,
        formulas=formulas,
        formula=reward_formula(resolved),
        parameters=_parameters(spec, [*formulas.values(), *map(str, spec.define.values())]),
        next_step=next_step(spec, unsilenced, probe, featured),
    )


def _parameters(spec: RewardSpec, formulas: Sequence[str]) -> dict[str, str]:
    named = set(re.findall(r"\w+", " ".join(formulas)))
    declared = {**spec.environment.parameters, **spec.parameters}
    return {name: str(as_written(value_of(spec, name))) for name in declared if name in named}


def _featured(runs: list[Run], subjects: Sequence[str]) -> Run | None:
    """The run that was asked for; or of the longest, the newest, with any that went wrong coming first."""
    candidates = [run for run in runs if run.id in subjects] or longest(
        [run for run in runs if not run.is_of_other_code] or runs
    )
    return max(reversed(candidates), key=lambda run: run.verdict.word in ("gamed", "unsafe"), default=None)


def _comparisons(store: Store, shown: set[str]) -> list[Comparison]:
    found = []
    for groups in compared_runs(store).values():
        if any(shown.intersection(ids) for ids in groups.values()):
            runs = {label: [load_run(store, run_id) for run_id in ids] for label, ids in groups.items()}
            if any(is_lost(group[0].version.iri) for group in runs.values()):
                continue
            found.append(
                compare({label: store.read_spec(group[0].version.file) for label, group in runs.items()}, runs)
            )
    return sorted(found, key=lambda one: max(run.started for standing in one.standings for run in standing.runs))
