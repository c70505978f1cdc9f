"""The edits to the user's Python that would bring it in line with the spec."""

from __future__ import annotations

import ast
import difflib
import tokenize
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rewardkg.common.findings import CodeLine
from rewardkg.importing.syncing.matching import matched, renames, translated
from rewardkg.importing.syncing.merge import Edit, shown
from rewardkg.source.numbers import number_of
from rewardkg.spec.entries import OF_THE_CODE, entries_of, number_in, token
from rewardkg.spec.import_record import ImportRecord, Site
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.validators.staleness import node_at


@dataclass(frozen=True)
class CodeEdits:
    """What only the spec has: its names, a unified diff for each number that stands in one place, and the rest."""

    names: list[str] = field(default_factory=list)
    patch: str = ""
    by_hand: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [*self.patch.splitlines(), *(f"By hand: {line}" for line in self.by_hand)]
        return "\n".join(["To bring the Python in line:", *lines]) if lines else ""


def code_edits(spec: RewardSpec, fresh: RewardSpec | None = None) -> CodeEdits:
    """Work out the edits that bring the code in line with a spec.

    `fresh` is the code as it was just imported, if it was. Nothing is run.
    """
    holder = sources_of(spec).of_the_import()
    if holder is None or (record := holder.imported) is None:
        return CodeEdits()
    edits = list(_only_in_spec(record, spec, fresh))
    sites = [_site_of(record, name, edit) for name, edit in edits]
    uses, changes, by_hand = Counter(sites), dict[str, list[tuple[CodeLine, str]]](), []
    for (name, edit), site in zip(edits, sites, strict=True):
        found = node_at(record, site) if site and uses[site] == 1 else None
        if found and (number := _new_number(found[0], edit)):
            changes.setdefault(found[1].file, []).append((found[1], number))
        else:
            by_hand.append(_in_words(record, name, edit))
    patch = "".join(_patch(Path(file), own) for file, own in changes.items())
    return CodeEdits(list(dict.fromkeys(edit.name for _, edit in edits)), patch, by_hand)


def _only_in_spec(record: ImportRecord, spec: RewardSpec, fresh: RewardSpec | None) -> Iterator[tuple[str, Edit]]:
    """Each with its name in the code. Of the code's values, only numbers are known."""
    ours = entries_of(spec)
    matches = matched(record.wrote, ours, entries_of(fresh) if fresh else {})
    names = renames(matches, "spec", "then")
    for one in (one for one in matches if one.spec and one.spec != "gamma"):
        keys = ours[one.section, one.spec or ""]
        if one.then is None:
            if one.section == "terms":
                yield "", Edit("terms", one.name, None, keys, None)
            continue
        then, now = record.wrote[one.section, one.then], translated(keys, names)
        for key in (key for key in OF_THE_CODE if key in now and then.get(key) != token(key, now[key])):
            if key in then or one.section == "terms":
                yield one.then, Edit(one.section, one.name, key, keys[key], number_in(then.get(key)))
    present = {(one.section, one.then) for one in matches if one.spec}
    for section, name in record.wrote:
        if section == "terms" and (section, name) not in present:
            yield name, Edit(section, name, None, None, None)


def _site_of(record: ImportRecord, name: str, edit: Edit) -> Site | None:
    return record.places.get(("weights" if edit.key == "weight" else edit.section, name)) if edit.key else None


def _new_number(node: ast.AST, edit: Edit) -> str | None:
    """The number in the code may differ from the spec's by a factor, as in `reward -= 0.1 * cost`."""
    old = number_of(node)
    if old is None or not isinstance(edit.spec, float) or edit.code is None or (edit.code == 0) != (old == 0):
        return None
    new = float(f"{edit.spec * (old / edit.code if old else 1):.12g}")
    return str(int(new)) if new.is_integer() and isinstance(ast.literal_eval(ast.unparse(node)), int) else repr(new)


def _in_words(record: ImportRecord, name: str, edit: Edit) -> str:
    site = _site_of(record, name, edit) or record.places.get((edit.section, name))
    found = node_at(record, site) if site else None
    where = f" ({found[1].file}:{found[1].line})" if found else ""
    if edit.key is None:
        return (
            f"remove the {edit.subject}{where}" if edit.spec is None else f"add the {edit.subject}: {shown(edit.spec)}"
        )
    was = "" if edit.code is None else f" from {shown(edit.code)}"
    return f"change the {edit.subject}{was} to {shown(edit.spec)}{where}"


def _patch(file: Path, changes: list[tuple[CodeLine, str]]) -> str:
    with file.open("rb") as raw:
        encoding = tokenize.detect_encoding(raw.readline)[0].removesuffix("-sig")
    with file.open(encoding=encoding, newline="") as text:
        old = text.readlines()
    new = list(old)
    for at, number in sorted(changes, key=lambda change: -change[0].column):
        line = new[at.line - 1]
        start = at.column - 1 + line.startswith("\ufeff")
        new[at.line - 1] = line[:start] + number + line[start + at.width :]
    lines = difflib.unified_diff(old, new, f"a/{file.as_posix()}", f"b/{file.as_posix()}", n=2)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
