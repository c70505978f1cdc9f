"""The records round a version, as a team's shapes see them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rdflib import Graph

from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.store.binding import Binding
from rewardkg.store.catalogue import records_of
from rewardkg.store.completing import as_queried
from rewardkg.store.identity import file_of
from rewardkg.store.store import Store

_OF_A_REWARD = ("runs", "probes", "comparisons", "marks")


def graph_of(store: Store, names: Iterable[str]) -> Graph:
    binding = Binding(store.files)
    return Graph().parse(data=b"\n".join(as_queried(binding, name) for name in sorted(set(names))), format="turtle")


def files_about(store: Store, rewards: Iterable[str]) -> set[str]:
    """Every record of these rewards, and the versions of others that they speak of."""
    binding, found = Binding(store.files), set()
    for reward in rewards:
        found.update(binding.designs(reward))
        for name, designs in _records(binding, reward):
            found |= {name, *filter(store.files.has, designs)}
    return found


def files_round(store: Store, spec: RewardSpec) -> tuple[set[str], set[str]]:
    """The records of the spec's own formula; and its drafts, its evidence, its parents and all of theirs."""
    binding, own = Binding(store.files), meaning_of(spec).fingerprint
    parents = store.named_parents(spec) or list(filter(None, [store.passed_over(spec)]))
    wanted = {own, *(meaning_of(parent).fingerprint for parent in parents)}
    formulas = {name: binding.identity(name).fingerprint for name in binding.designs(spec.name)}
    others = {name for name, formula in formulas.items() if formula in wanted}
    records = set()
    for name, designs in _records(binding, spec.name):
        if not wanted.isdisjoint(used := {formulas.get(design) for design in designs}):
            others |= {name, *filter(store.files.has, designs)}
            records |= {name} if own in used else set()
    cited = (f"{section}/{record}.ttl" for record in spec.provenance.evidence for section in ("runs", "probes"))
    others |= {name for name in cited if name.count("/") == 1 and store.files.has(name)}
    return records, others - {f"versions/{spec.name}/{spec.version}.ttl"}


def _records(binding: Binding, reward: str) -> Iterator[tuple[str, list[str]]]:
    """Each with the files of the versions that it is credited to."""
    for section in _OF_A_REWARD:
        for name in records_of(binding.files, section, reward):
            identity = binding.identity(name)
            moves = binding.moves(name, identity)
            yield name, [file_of(moves.get(iri, iri)) for iri in identity.uses]
