"""`load`, `check` and `compile`."""

from __future__ import annotations

import os
from pathlib import Path

from rdflib import Graph

from rewardkg.compiler.backend import BackendName
from rewardkg.compiler.reward import CompiledReward, compile_graph
from rewardkg.findings import InvalidReward, Report
from rewardkg.graph.convert import from_graph, write_declared
from rewardkg.graph.formats import SUFFIXES, read_graph
from rewardkg.spec.design import resolve
from rewardkg.spec.loader import find, read_environment, read_reward
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.sources import Sources
from rewardkg.validators.checker import check_environment, check_graph, check_spec

Source = RewardSpec | Graph | str | os.PathLike[str]


def load(source: str | os.PathLike[str]) -> RewardSpec:
    """Read a YAML or RDF file, or a bundled reward by name.

    Raises InvalidReward if it cannot be read or names something undeclared. All other faults are for `check`.
    """
    path = find(source, "reward")
    if _is_rdf(path):
        graph, document = read_graph(path)
        try:
            spec = with_sources(from_graph(graph), Sources(document))
        except InvalidReward:
            raise InvalidReward(check_graph(graph, document, errors_only=True).errors) from None
    else:
        spec = read_reward(path)
    if unreadable := [f for f in resolve(spec).findings if f.rule in ("invalid-spec", "unknown-name")]:
        raise InvalidReward(map(sources_of(spec).locate, unreadable))
    return spec


def check(source: Source) -> Report:
    """Every finding on a spec, a graph, a file or a bundled name. Raises only if there is no such file."""
    try:
        if isinstance(source, RewardSpec):
            return check_spec(source)
        if isinstance(source, Graph):
            return check_graph(source)
        path = find(source, "reward")
        if _is_rdf(path):
            return check_graph(*read_graph(path))
        if path.name.lower().endswith((".env.yaml", ".env.yml")):
            return check_environment(read_environment(path))
        return check_spec(read_reward(path))
    except InvalidReward as fault:
        return Report(fault.findings)


def checked_graph(source: Source) -> Graph:
    """The graph of a reward that has no errors; otherwise raises InvalidReward."""
    document = None
    if not isinstance(source, RewardSpec | Graph):
        path = find(source, "reward")
        source, document = read_graph(path) if _is_rdf(path) else (read_reward(path), None)
    report = (
        check_graph(source, document, errors_only=True)
        if isinstance(source, Graph)
        else check_spec(source, errors_only=True)
    )
    if not report.ok:
        raise InvalidReward(report.errors)
    return source if isinstance(source, Graph) else write_declared(resolve(source)).graph


def checked_spec(source: Source) -> RewardSpec:
    return from_graph(checked_graph(source))


def compile(
    source: Source, backend: BackendName = "numpy", *, guard: bool = True, metrics: bool = False
) -> CompiledReward:
    """Check a reward and compile its graph. Errors raise InvalidReward; warnings do not.

    With `guard`, a term that is not finite raises RewardError. With `metrics`, each step also gives the
    values of the objective's metrics.
    """
    return compile_graph(checked_graph(source), backend, guard, metrics)


def _is_rdf(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES
