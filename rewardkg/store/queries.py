"""Read-only SPARQL 1.1 over a store, on Oxigraph."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from rewardkg import ontology
from rewardkg.common.findings import RewardKGError, SpecNotFound, StoreError, did_you_mean
from rewardkg.store import catalogue
from rewardkg.store.binding import Binding
from rewardkg.store.completing import as_queried
from rewardkg.store.files import SECTIONS, Files, open_files

_XSD = "http://www.w3.org/2001/XMLSchema#"
PREFIXES = {
    "rkg": "urn:rewardkg:ontology#",
    "dct": "http://purl.org/dc/terms/",
    "mls": "http://www.w3.org/ns/mls#",
    "prov": "http://www.w3.org/ns/prov#",
    "qudt": "http://qudt.org/schema/qudt/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": _XSD,
}
_REMOTE = re.compile("service|from", re.IGNORECASE)
# Our terms, and the strings, IRIs and comments inside which nothing is one.
_TOKENS = re.compile(
    r"""<urn:rewardkg:ontology#(?P<whole>\w+)>|<[^<>\s]*>|("{3}|'{3}|["'])(?:\\.|(?!\2)[^\\])*\2|#[^\n]*"""
    r"|(?<![\w:-])rkg:(?P<short>\w+)"
)


@dataclass(frozen=True)
class Answer:
    """A query's answer: `truth` for ASK, and else a table of RDF terms, with None where a variable is unbound."""

    variables: list[str]
    terms: list[list[Any]]
    truth: bool | None = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.variables, map(plain, row), strict=True)) for row in self.terms]

    def as_json(self) -> dict[str, Any]:
        """Give the answer in the W3C's format for SPARQL results."""
        if self.truth is not None:
            return {"head": {}, "boolean": self.truth}
        bindings = [
            {name: _described(term) for name, term in zip(self.variables, row, strict=True) if term is not None}
            for row in self.terms
        ]
        return {"head": {"vars": self.variables}, "results": {"bindings": bindings}}


def plain(term: Any) -> Any:
    kind = term.datatype.value.removeprefix(_XSD) if isinstance(term, ox.Literal) else None
    try:
        if kind in ("integer", "double", "decimal", "float"):
            return int(term.value) if kind == "integer" else float(term.value)
    except ValueError:
        return term.value
    return term.value == "true" if kind == "boolean" else None if term is None else getattr(term, "value", str(term))


def _has(term: Any, wanted: Any) -> bool:
    """A number or a truth is compared by value, and empty text finds the rows that lack the column."""
    value, text = plain(term), "" if wanted is None else str(wanted)
    if isinstance(value, bool):
        return text.lower() == str(value).lower()
    if isinstance(value, int | float):
        try:
            return value == (int(text) if re.fullmatch(r"[-+]?\d{1,99}", text) else float(text))
        except ValueError:
            return False
    return text == (value or "")


def _described(term: Any) -> dict[str, str]:
    if not isinstance(term, ox.Literal):
        return {"type": "uri" if isinstance(term, ox.NamedNode) else "bnode", "value": str(plain(term))}
    extra = {"xml:lang": term.language} if term.language else {"datatype": term.datatype.value}
    return {"type": "literal", "value": term.value, **({} if term.datatype.value == _XSD + "string" else extra)}


def query(
    question: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    *,
    where: Mapping[str, Any] | None = None,
) -> Any:
    """Ask a store a question.

    Args:
        question: A named question, a `.rq` file or SPARQL text.
        store: The store's folder.
        where: Keeps the rows in which each of these columns has that value.

    Returns:
        A dict for each row, or for ASK a boolean.

    Raises:
        SpecNotFound: If there is no such store, file or named question.
        StoreError: If a file of the store is damaged.
        RewardKGError: If the query is invalid, or would reach the network.
    """
    answer = Database(open_files(store)).ask(question, where)
    return answer.rows if answer.truth is None else answer.truth


class Database:
    """All of a store's records, or only those that are named."""

    def __init__(self, files: Files, names: Iterable[str] | None = None) -> None:
        if not files.exists():
            raise SpecNotFound(
                f"there is no store at {files.root}; `publish` and `train` make one, and `--store` names another"
            )
        self._files = files
        self._names = None if names is None else list(names)

    def ask(self, question: str | os.PathLike[str], bindings: Mapping[str, Any] | None = None) -> Answer:
        text, bindings = _text_of(question), bindings or {}
        _refuse_unknown_terms(text)
        _refuse_remote(text)
        try:
            _answer(ox.Store(), text)  # so that a fault in the query is not taken for one in the index
            answer = self._from_index(text) or _answer(self._in_memory(_needs_term_history(text)), text)
        except (SyntaxError, RuntimeError, ValueError) as fault:
            raise RewardKGError(f"cannot run the query: {str(fault)[:300]}") from None
        if unknown := bindings.keys() - set(answer.variables):
            raise RewardKGError(f"the query has no column `{min(unknown)}`; it has {', '.join(answer.variables)}")
        places = {answer.variables.index(name): wanted for name, wanted in bindings.items()}
        rows = [row for row in answer.terms if all(_has(row[place], wanted) for place, wanted in places.items())]
        return Answer(answer.variables, rows, answer.truth)

    def as_triples(self) -> bytes:
        """Give the store as N-Triples, each of them once."""
        triples = self._in_memory().dump(format=ox.RdfFormat.N_TRIPLES, from_graph=ox.DefaultGraph()) or b""
        return b"".join(sorted(triples.splitlines(keepends=True)))

    def as_quads(self) -> bytes:
        """Give the store as N-Quads, with a named graph for each file."""
        quads = (
            ox.Quad(quad.subject, quad.predicate, quad.object, ox.NamedNode(f"urn:rewardkg:store:{name}"))
            for name, body in self._bodies().items()
            for quad in ox.parse(body, ox.RdfFormat.TURTLE)
        )
        return ox.serialize(quads, format=ox.RdfFormat.N_QUADS) or b""

    def _from_index(self, text: str) -> Answer | None:
        if self._names is not None or len(self._files.names()) < catalogue.FEWEST_INDEXED:
            return None
        from rewardkg.store.index import with_index

        entries: dict[str, catalogue.Entry] = {}
        faults: list[StoreError] = []
        for section in SECTIONS:
            entries |= catalogue.catalogue(self._files, section, faults.append)
        _raise_all(faults)
        binding = Binding(self._files, {name: entry.identity for name, entry in entries.items()})
        # What the index holds of a record depends on the versions that it is credited to.
        digests = {name: f"{one.digest}{binding.moves(name, one.identity) or ''}" for name, one in entries.items()}
        return with_index(binding, digests, lambda database: _answer(database, text))

    def _in_memory(self, with_term_history: bool = True) -> ox.Store:
        database = ox.Store()
        # The files share no blank nodes, so they can be parsed as one document.
        database.load(b"\n".join(self._bodies(with_term_history).values()), ox.RdfFormat.TURTLE, lenient=True)
        return database

    def _bodies(self, with_term_history: bool = True) -> dict[str, bytes]:
        bodies, faults, binding = {}, [], Binding(self._files)
        for name in self._files.names() if self._names is None else self._names:
            try:
                bodies[name] = (
                    as_queried(binding, name) if with_term_history and self._names is None else binding.read(name)
                )
            except StoreError as fault:
                faults.append(fault)
        _raise_all(faults)
        return bodies


def _needs_term_history(text: str) -> bool:
    """It is slow to work out for a version of an older release, and most named questions never look at it."""
    return text not in ontology.questions().values() or bool(re.search("termChange|formulaFingerprint|rkg:reads", text))


def _raise_all(found: list[StoreError]) -> None:
    if faults := list(dict.fromkeys(map(str, found))):
        more = f"; and {len(faults) - 20} more" if len(faults) > 20 else ""
        raise StoreError("; ".join(faults[:20]) + more)


def _answer(database: ox.Store, text: str) -> Answer:
    result = database.query(text, prefixes=PREFIXES, named_graphs=[])  # the index has one of its own
    if isinstance(result, ox.QueryBoolean):
        return Answer([], [], bool(result))
    if isinstance(result, ox.QueryTriples):
        return Answer(["subject", "predicate", "object"], [[t.subject, t.predicate, t.object] for t in result])
    return Answer([variable.value for variable in result.variables], [list(row) for row in result])


def with_prefixes(question: str | os.PathLike[str]) -> str:
    """A question as any SPARQL server takes it."""
    return "".join(f"PREFIX {prefix}: <{iri}>\n" for prefix, iri in PREFIXES.items()) + _text_of(question)


def _refuse_unknown_terms(text: str) -> None:
    """A misspelt term would only match nothing."""
    for token in _TOKENS.finditer(text):
        name = token["short"] or token["whole"]
        if name and name not in ontology.terms():
            hint = did_you_mean(name, ontology.terms())
            raise RewardKGError(f"the ontology has no term rkg:{name}" + (f"; {hint}" if hint else ""))


def _text_of(question: str | os.PathLike[str]) -> str:
    text, named = os.fspath(question), ontology.questions()
    if os.path.isfile(text):  # noqa: PTH113 (it takes any text)
        try:
            return Path(text).read_text(json.detect_encoding(Path(text).read_bytes()))
        except UnicodeDecodeError:
            raise RewardKGError(f"{text} is not UTF-8 text") from None
    if text not in named and re.fullmatch(r"[\w./\\:-]*", text):
        raise SpecNotFound(
            f"{text}: no such file or question; {did_you_mean(text, named) or '`rewardkg query` lists them'}"
        )
    return named.get(text, text)


def _refuse_remote(text: str) -> None:
    """Oxigraph's own parser decides: spoil each SERVICE and FROM, and only a keyword makes that a syntax error."""
    decoded = re.sub(
        r"\\(?:u00|U000000)([4-7][0-9a-fA-F])", lambda m: c if (c := chr(int(m[1], 16))).isalpha() else m[0], text
    )
    if _REMOTE.search(decoded):
        try:
            ox.Store().query(_REMOTE.sub(lambda match: match[0][:-1] + "_", decoded), prefixes=PREFIXES)
        except SyntaxError as fault:
            raise RewardKGError(
                f"cannot run the query; note that SERVICE and FROM are refused: {str(fault)[:200]}"
            ) from None
        except RuntimeError:
            pass  # it parsed, and the real query will report this
