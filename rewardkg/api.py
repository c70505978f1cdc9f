"""`load`, `check`, `compile` and `diff`."""

from __future__ import annotations

import os
from pathlib import Path

from rdflib import Graph

from rewardkg.compiler.backend import BackendName
from rewardkg.compiler.reward import CompiledReward, compile_graph
from rewardkg.findings import InvalidReward, Report
from rewardkg.graph.convert import from_graph, write_declared
from rewardkg.graph.formats import SUFFIXES, read_graph
from rewardkg.semantics.difference import Difference, difference
from rewardkg.spec.loader import find, read_environment, read_reward
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.resolved import resolve, resolve_whole
from rewardkg.spec.sources import Document, Sources
from rewardkg.store.store import Store, open_store, stored_name
from rewardkg.validators.checker import check_environment, check_graph, check_spec

Source = RewardSpec | Graph | str | os.PathLike[str]
StoreLike = Store | str | os.PathLike[str]


def load(source: str | os.PathLike[str], store: StoreLike | None = None) -> RewardSpec:
    """Read a YAML or RDF file, a bundled reward by name, or a stored `name@version`.

    Raises InvalidReward if it cannot be read or names something undeclared. All other faults are for `check`.
    """
    spec, document = _opened(source, store)
    if isinstance(spec, Graph):
        graph = spec
        try:
            spec = with_sources(from_graph(graph), Sources(document))
        except InvalidReward:
            raise InvalidReward(check_graph(graph, document, errors_only=True).errors) from None
    if unreadable := [f for f in resolve(spec).findings if f.rule in ("invalid-spec", "unknown-name")]:
        raise InvalidReward(map(sources_of(spec).locate, unreadable))
    return spec


def check(spec: Source, store: StoreLike | None = None) -> Report:
    """Every finding on a reward. With a `store`, it is also held to the versions published there."""
    try:
        if isinstance(spec, str | os.PathLike) and str(spec).lower().endswith((".env.yaml", ".env.yml")):
            return check_environment(read_environment(Path(spec)))
        return _checked(*_opened(spec, store), errors_only=False, store=None if store is None else open_store(store))
    except InvalidReward as fault:
        return Report(fault.findings)


def checked_graph(source: Source, store: StoreLike | None = None) -> Graph:
    """The graph of a reward that has no errors; otherwise raises InvalidReward. No rule of the store is run."""
    reward, document = _opened(source, store)
    if errors := _checked(reward, document, errors_only=True, store=None).errors:
        raise InvalidReward(errors)
    return reward if isinstance(reward, Graph) else write_declared(resolve(reward)).graph


def checked_spec(source: Source, store: StoreLike | None = None) -> RewardSpec:
    return from_graph(checked_graph(source, store))


def compile(
    spec: Source, backend: BackendName = "numpy", *, guard: bool = True, metrics: bool = False
) -> CompiledReward:
    """Check a reward and compile its graph. Errors raise InvalidReward; warnings do not.

    With `guard`, a term that is not finite raises RewardError. With `metrics`, each step also gives the
    values of the objective's metrics.
    """
    return compile_graph(checked_graph(spec), backend, guard, metrics)


def diff(old: Source, new: Source, store: StoreLike | None = None) -> Difference:
    """What differs between two rewards, by meaning, and the class of the whole change."""
    return difference(as_spec(old, store), as_spec(new, store))


def as_spec(source: Source, store: StoreLike | None = None) -> RewardSpec:
    """A reward that has a meaning, though it need not pass `check`."""
    if isinstance(source, Graph):
        source = from_graph(source)
    elif not isinstance(source, RewardSpec):
        source = load(source, store)
    return resolve_whole(source).spec


def _opened(source: Source, store: StoreLike | None) -> tuple[RewardSpec | Graph, Document | None]:
    if isinstance(source, RewardSpec | Graph):
        return source, None
    if stored := stored_name(source):
        return open_store(store).version(*stored), None
    path = find(source, "reward")
    return read_graph(path) if path.suffix.lower() in SUFFIXES else (read_reward(path), None)


def _checked(reward: RewardSpec | Graph, document: Document | None, errors_only: bool, store: Store | None) -> Report:
    if isinstance(reward, Graph):
        return check_graph(reward, document, errors_only, store)
    return check_spec(reward, errors_only, store)
