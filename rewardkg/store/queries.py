"""Read-only SPARQL 1.1 over a store, on Oxigraph. There is no index: the files are checked and loaded each time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from rewardkg import ontology
from rewardkg.findings import RewardKGError, SpecNotFound, StoreError, did_you_mean
from rewardkg.store.files import Files, open_files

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


@dataclass(frozen=True)
class Answer:
    """For ASK, `truth`; else a table of RDF terms, with None where a variable is unbound."""

    variables: list[str]
    terms: list[list[Any]]
    truth: bool | None = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.variables, map(plain, row), strict=True)) for row in self.terms]

    def as_json(self) -> dict[str, Any]:
        """In the W3C's format for SPARQL results."""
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


def _described(term: Any) -> dict[str, str]:
    if not isinstance(term, ox.Literal):
        return {"type": "uri" if isinstance(term, ox.NamedNode) else "bnode", "value": str(plain(term))}
    extra = {"xml:lang": term.language} if term.language else {"datatype": term.datatype.value}
    return {"type": "literal", "value": term.value, **({} if term.datatype.value == _XSD + "string" else extra)}


def query(
    question: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    *,
    where: Mapping[str, str] | None = None,
) -> Any:
    """Ask a named question, a `.rq` file or SPARQL text. Gives a list of rows, or for ASK a boolean.

    `where` keeps the rows in which each of its columns has that text.
    """
    answer = Database(open_files(store)).ask(question, where)
    return answer.rows if answer.truth is None else answer.truth


class Database:
    def __init__(self, files: Files, names: Iterable[str] | None = None) -> None:
        self._store = ox.Store()
        # The files share no blank nodes, so they can be parsed as one document.
        self._store.load(b"\n".join(_bodies(files, names).values()), ox.RdfFormat.TURTLE, lenient=True)

    def ask(self, question: str | os.PathLike[str], bindings: Mapping[str, str] | None = None) -> Answer:
        text, bindings = _text_of(question), bindings or {}
        if bad := [name for name in bindings if not re.fullmatch(r"\w+", name)]:
            raise RewardKGError(f"`{bad[0]}` is not the name of a variable")
        if bindings:
            literals = " ".join(str(ox.Literal(str(value))) for value in bindings.values())
            text += f"\nVALUES (?{' ?'.join(bindings)}) {{ ({literals}) }}"
        _refuse_remote(text)
        try:
            result = self._store.query(text, prefixes=PREFIXES)
            if isinstance(result, ox.QueryBoolean):
                return Answer([], [], bool(result))
            if isinstance(result, ox.QueryTriples):
                return Answer(["subject", "predicate", "object"], [[t.subject, t.predicate, t.object] for t in result])
            answer = Answer([variable.value for variable in result.variables], [list(row) for row in result])
        except (SyntaxError, RuntimeError, ValueError) as fault:
            raise RewardKGError(f"cannot run the query: {str(fault)[:300]}") from None
        if unknown := bindings.keys() - set(answer.variables):
            raise RewardKGError(f"the query has no column `{min(unknown)}`; it has {', '.join(answer.variables)}")
        return answer


def _bodies(files: Files, names: Iterable[str] | None) -> dict[str, bytes]:
    if not files.exists():
        raise SpecNotFound(
            f"there is no store at {files.root}; `publish` and `train` make one, and `--store` names another"
        )
    bodies, faults = {}, []
    for name in files.names() if names is None else names:
        try:
            bodies[name] = files.read(name)
        except StoreError as fault:
            faults.append(str(fault))
    if faults:
        raise StoreError("; ".join(faults[:20]) + (f"; and {len(faults) - 20} more" if len(faults) > 20 else ""))
    return bodies


def _text_of(question: str | os.PathLike[str]) -> str:
    text, named = os.fspath(question), ontology.questions()
    if os.path.isfile(text):  # noqa: PTH113 (it takes any text)
        try:
            return Path(text).read_text(encoding="utf-8-sig")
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


def as_quads(files: Files) -> bytes:
    """The whole store as N-Quads, with a named graph for each file."""
    quads = (
        ox.Quad(quad.subject, quad.predicate, quad.object, ox.NamedNode(f"urn:rewardkg:store:{name}"))
        for name, body in _bodies(files, None).items()
        for quad in ox.parse(body, ox.RdfFormat.TURTLE)
    )
    return ox.serialize(quads, format=ox.RdfFormat.N_QUADS) or b""
