"""`load`, `save`, `check`, `compile` and `diff`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rdflib import Graph

from rewardkg.common.atomic_files import output_file
from rewardkg.common.findings import InvalidReward, Report, RewardError, RewardKGError
from rewardkg.common.settings import settings_for
from rewardkg.compiler.backend import BackendName
from rewardkg.compiler.reward import CompiledReward, Guard
from rewardkg.expr import limits
from rewardkg.graph.convert import from_graph
from rewardkg.graph.formats import SUFFIXES, read_graph
from rewardkg.library import bundled
from rewardkg.semantics.difference import Difference, difference
from rewardkg.spec import import_record
from rewardkg.spec.loader import find, read_environment, read_reward, validate
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.overrides import overridden
from rewardkg.spec.python_specs import python_spec, refuse_unvalidated, run_spec
from rewardkg.spec.resolved import ResolvedReward, resolve, resolve_whole
from rewardkg.spec.sources import Document, Sources
from rewardkg.spec.yaml_reader import read_yaml
from rewardkg.spec.yaml_writer import as_yaml
from rewardkg.store.runs import has_run, load_run
from rewardkg.store.store import Store, open_store, stored_name
from rewardkg.validators.checker import Standards, check_environment, check_graph, check_spec
from rewardkg.validators.staleness import refuse_stale

if TYPE_CHECKING:
    from rewardkg.validators.team_rules import TeamRules


@dataclass(frozen=True)
class CheckedReward:
    """A reward that has no errors, as read from the graph that was validated. Nothing checks it a second time."""

    resolved: ResolvedReward
    report: Report | None  # None if warnings were not looked for

    @property
    def spec(self) -> RewardSpec:
        return self.resolved.spec


Source = RewardSpec | Graph | str | os.PathLike[str] | CheckedReward
StoreLike = Store | str | os.PathLike[str]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load(source: str | os.PathLike[str], store: StoreLike | None = None) -> RewardSpec:
    """Read a YAML or RDF file, `FILE.py:NAME` (which is run), a bundled reward by name, or a stored `name@version`.

    Args:
        source: The path or the name.
        store: Where a `name@version` is kept.

    Raises:
        SpecNotFound: If there is no such file, name or version.
        InvalidReward: If it cannot be read, or names something undeclared. All other faults are for `check`.
    """
    return _readable(read(source, store))


def _readable(spec: RewardSpec) -> RewardSpec:
    if unreadable := [f for f in resolve(spec).findings if f.rule in ("invalid-spec", "unknown-name")]:
        raise InvalidReward(map(sources_of(spec).locate, unreadable))
    return spec


def save(spec: Source, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a reward, with its environment, as one YAML file that `load` reads back as the same spec.

    Args:
        spec: Anything that `check` takes.
        path: The file to write. One that `save` wrote there, and nobody has edited, is replaced.
        force: Also replace any other spec, or a read-only file.

    Raises:
        InvalidReward: Where `load` would.
        RewardKGError: If the file cannot be written, or needs `force`. An older file is then left as it was.
    """
    if Path(path).suffix.lower() in SUFFIXES:
        raise RewardKGError(f"`save` writes YAML, and {path} would be read as RDF; for that, use `to_graph`")
    text = faithful_yaml(read(spec), folder=Path(path).parent)
    with output_file(Path(path), "save", force) as partial:
        partial.write_bytes(text.encode())


def faithful_yaml(spec: RewardSpec, comments: Mapping[str, str] | None = None, folder: Path | None = None) -> str:
    """The text is read back first, since `model_copy` can make a spec that no file could hold."""
    text = as_yaml(spec, comments, folder)
    if len(text.encode()) > limits.SPEC_BYTES:
        raise RewardKGError("as YAML, the spec passes the limit of 1 MB")
    data = read_yaml(Document("", text))
    data.pop(import_record.KEY, None)
    _readable(validate(RewardSpec, data, Sources()))
    return text


def read(source: Source, store: StoreLike | None = None) -> RewardSpec:
    """The spec, with its expressions not yet looked at."""
    reward, document = _opened(source, store)
    if isinstance(reward, RewardSpec):
        return reward
    try:
        return with_sources(from_graph(reward), Sources(document))
    except InvalidReward:
        raise InvalidReward(check_graph(reward, document, errors_only=True).report.errors) from None


def check(spec: Source, store: StoreLike | None = None, *, shapes: Paths = ()) -> Report:
    """Every finding on a reward.

    Args:
        spec: A spec, a graph, a file, `FILE.py:NAME`, a bundled name or a stored `name@version`.
        store: The reward is also held to the versions and the probes there; by default, to pyproject.toml's, if any.
        shapes: Files of a team's own SHACL rules, beside those that the nearest pyproject.toml names.

    Raises:
        SpecNotFound: If there is no such file or name. A fault inside a spec is a finding.
        StoreError: If the store is damaged or cannot be read.
        InvalidReward: If a file of shapes is invalid.
    """
    folder = folder_of(spec)
    store = store or settings_for(folder).store
    return check_against(spec, Standards(open_store(store) if store else None, team_rules_for(folder, shapes)))


def own_findings(spec: Source) -> Report:
    """Check a reward by our own rules alone, with no store and no team's."""
    return spec.report if isinstance(spec, CheckedReward) and spec.report else check_against(spec, Standards())


def folder_of(source: Source) -> Path:
    """Where to look for the project's settings: beside the spec's file, or else in the working folder."""
    if isinstance(source, RewardSpec | CheckedReward):
        document = sources_of(source if isinstance(source, RewardSpec) else source.spec).reward
        source = document.file if document else ""
    if isinstance(source, Graph) or Path(source) in bundled("reward").values():
        return Path()
    return Path(source).parent if os.path.isdir(Path(source).parent) else Path()  # noqa: PTH112 (it takes any text)


def team_rules_for(folder: Path, shapes: Paths) -> TeamRules | None:
    given = [shapes] if isinstance(shapes, str | os.PathLike) else shapes
    return read_team_rules([*settings_for(folder).shapes, *given])


def read_team_rules(shapes: Sequence[str | os.PathLike[str]]) -> TeamRules | None:
    if not shapes:
        return None
    from rewardkg.validators.team_rules import team_rules

    return team_rules(shapes)


def check_against(spec: Source, standards: Standards) -> Report:
    try:
        if isinstance(spec, str | os.PathLike) and str(spec).lower().endswith((".env.yaml", ".env.yml")):
            return check_environment(read_environment(Path(spec)))
        reward, document = _opened(spec, standards.store)
        if isinstance(reward, Graph):
            return check_graph(reward, document, standards=standards).report
        return check_spec(reward, standards=standards).report
    except InvalidReward as fault:
        return Report(fault.findings)


def checked(
    source: Source,
    store: StoreLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    with_warnings: bool = False,
    may_be_stale: bool = False,
) -> CheckedReward:
    """Raises InvalidReward if the reward has errors, or lags behind its code. No rule of the store is run.

    One that was checked before is not held to the code again, so an edit never stops a run that is under way.
    """
    may_be_stale = may_be_stale or isinstance(source, CheckedReward)
    if overrides:
        source = overridden(read(source, store), overrides)
    elif isinstance(source, CheckedReward) and (source.report or not with_warnings):
        return source
    reward, document = _opened(source, store)
    if isinstance(reward, Graph):
        report, resolved = check_graph(reward, document, errors_only=not with_warnings)
    else:
        if not may_be_stale:
            refuse_stale(reward)
        report, resolved = check_spec(reward, errors_only=not with_warnings)
    if resolved is None or not report.ok:
        raise InvalidReward(report.findings if with_warnings else report.errors)
    return CheckedReward(resolved, report if with_warnings else None)


def compile(
    spec: Source,
    backend: BackendName = "numpy",
    *,
    guard: Guard = True,
    metrics: bool = False,
    overrides: Mapping[str, Any] | None = None,
    live: Iterable[str] = (),
) -> CompiledReward:
    """Check a reward, and compile it into a function of batches of signals.

    Args:
        spec: Anything that `check` takes.
        backend: The array library of the signals: "numpy", "torch", "numba" or "jax".
        guard: For a term that is not finite: True raises RewardError, "zero" makes it 0, and False passes it on.
        metrics: Also give the objective's metrics on each step.
        overrides: New values of weights and parameters, by name. They are set before the check.
        live: The weights and parameters that can be changed later, by `set` or `values=`.

    Raises:
        InvalidReward: If the reward has errors, or lags behind its Python. Warnings are not looked for.
        RewardKGError: If `overrides` or `live` has an unknown name.
        MissingExtra: If the back end's library is not installed.
    """
    reward = checked(spec, overrides=overrides)
    return CompiledReward(reward.resolved, backend, guard, metrics, live, _check_signs)


def _check_signs(spec: RewardSpec, values: Mapping[str, Any]) -> None:
    for finding in check_spec(overridden(spec, values), errors_only=True).report.errors:
        if finding.rule == "wrong-sign":
            raise RewardError(f"with these live values, {finding.message}; if that is meant, remove its `sign`")


def diff(old: Source, new: Source, store: StoreLike | None = None) -> Difference:
    """How two rewards differ, whatever their layout, and which version bump that needs.

    Args:
        old: Anything that `check` takes. It need not pass.
        new: The same.
        store: Where a `name@version` is kept.

    Raises:
        InvalidReward: If an expression of either cannot be read.
    """
    return difference(as_spec(old, store), as_spec(new, store))


def as_spec(source: Source, store: StoreLike | None = None) -> RewardSpec:
    """A reward that has a meaning, though it need not pass `check`."""
    return resolve_whole(read(source, store)).spec


def _opened(source: Source, store: StoreLike | None) -> tuple[RewardSpec | Graph, Document | None]:
    if isinstance(source, CheckedReward):
        return source.spec, None
    if in_python := python_spec(source):
        source = run_spec(*in_python)
    if isinstance(source, RewardSpec):
        refuse_unvalidated(source)
    if isinstance(source, RewardSpec | Graph):
        return source, None
    if stored := stored_name(source):
        return open_store(store).version(*stored), None
    if isinstance(source, str) and re.fullmatch("[0-9a-f]{12}", source) and has_run(kept := open_store(store), source):
        return kept.read_spec(load_run(kept, source).version.file), None
    path = find(source, "reward")
    return read_graph(path) if path.suffix.lower() in SUFFIXES else (read_reward(path), None)
