"""Work out for a version of 0.1.0 or 0.2.0 what later ones have in their files: its terms' history, and all readers."""

from __future__ import annotations

from rewardkg.store.binding import Binding


def as_queried(binding: Binding, name: str) -> bytes:
    body = binding.read(name)
    if not name.startswith("versions/") or binding.identity(name).has_term_history:
        return body
    # These are slow to import, and most queries never come here.
    from rewardkg.graph.convert import write_whole
    from rewardkg.graph.formats import serialize
    from rewardkg.graph.vocabulary import RKG
    from rewardkg.store.history import add_term_history
    from rewardkg.store.identity import file_of
    from rewardkg.store.store import Store

    store = Store(binding.files)
    spec = store.read_spec(name)
    files = [file for iri in binding.identity(name).parents if store.files.has(file := file_of(iri))]
    out = write_whole(spec)
    said = {triple for triple in out.graph if triple[1] != RKG.reads or "#constraints." not in str(triple[0])}
    add_term_history(out, list(map(store.read_spec, files)), spec, None)
    for triple in [*said, *out.graph.triples((None, RKG.reweighted, None))]:
        out.graph.remove(triple)
    return body + b"\n" + serialize(out.graph, "ntriples").encode()
