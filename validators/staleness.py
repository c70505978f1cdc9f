"""`stale-import`, and the line of Python that a finding is about. Both read the code as text."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rewardkg.common.findings import CodeLine, Finding, InvalidReward, Place, warning
from rewardkg.common.git import is_left_out, repository_root
from rewardkg.source.modules import read_module
from rewardkg.source.reach import BYTES, CONTENT, IMPORTS, Reach, hash_of_bytes, without_bytes
from rewardkg.spec.entries import entries_of, token
from rewardkg.spec.import_record import KEY, ImportRecord, Site
from rewardkg.spec.models import RewardSpec, sources_of

RULE = "stale-import"
_MOST_NAMED = 3


def stale_import(spec: RewardSpec) -> tuple[list[Finding], list[str]]:
    """Check an imported spec against its code.

    At most one finding, and notes. A spec that was never saved is of the code as it is loaded.
    """
    holder = sources_of(spec).of_the_import()
    if holder is None or holder.reward is None or spec.allow.get(RULE, "").strip():
        return [], []
    record = holder.imported
    assert record is not None
    if all(hashes.get(BYTES, "") == hash_of_bytes(file) for file, hashes in record.code.items()):
        return [], []
    reach, file = Reach(record.roots), holder.reward.file
    gone = [one for one in record.code if not os.path.isfile(one)]  # noqa: PTH113 (it takes any text)
    absent = [one for one in gone if _is_elsewhere(one, Path(file).parent)]
    notes = [f"`{RULE}` was not checked for {os.path.relpath(one)}, which is not in this checkout" for one in absent]
    faults = dict.fromkeys(gone, "is not there") | reach.unreadable
    changes: list[tuple[str, CodeLine | None]] = [
        (f"{os.path.relpath(one)} {why}", None) for one, why in faults.items() if one not in absent
    ]
    if not (found := changes or list(_changes(record, reach, is_partial=bool(absent)))):
        return [], notes
    told = "; ".join(text for text, _ in found[:_MOST_NAMED])
    told += f"; and {len(found) - _MOST_NAMED} more" * (len(found) > _MOST_NAMED)
    finding = warning(
        RULE,
        f"the code has changed since this spec was read from it: {told}",
        Place((KEY,), on_key=True),
        f"run `rewardkg sync {os.path.relpath(file)}`; if the spec is now the source, give a reason under "
        f"`allow: {{{RULE}: ...}}`",
    )
    return [holder.locate(dataclasses.replace(finding, python=found[0][1]))], notes


def refuse_stale(spec: RewardSpec) -> None:
    if findings := stale_import(spec)[0]:
        raise InvalidReward(dataclasses.replace(one, severity="error") for one in findings)


def _is_elsewhere(file: Path, folder: Path) -> bool:
    """Whether its absence says nothing: it is of another project, a submodule, or outside a sparse checkout."""
    root = repository_root(folder)
    return root is not None and (not file.resolve().is_relative_to(root) or is_left_out(root, file.resolve()))


def _changes(record: ImportRecord, reach: Reach, is_partial: bool) -> Iterator[tuple[str, CodeLine | None]]:
    """Edits first. With files missing, a definition may only seem to have gone."""
    now, others = reach.hashes(), []
    for file in {**record.code, **now}:
        old, new, shown = without_bytes(record.code.get(file, {})), now.get(file, {}), os.path.relpath(file)
        for name in (name for name in {**old, **new} if old.get(name) != new.get(name)):
            if name == CONTENT and file.suffix != ".py":
                others += [f"{shown} differs"] * (not is_partial or name in new)
            elif name == IMPORTS:
                others += [f"the imports of {shown} differ"] * (not is_partial)
            elif name in new:
                line = _line_of(file, reach.modules[file].lines, reach.definitions[file, name].statements[0])
                yield f"`{name}` in {shown} {'was edited' if name in old else 'is new'}", line
            elif not is_partial:
                others.append(f"`{name}` in {shown} is gone, or no longer used")
    yield from ((text, None) for text in others)


def node_at(record: ImportRecord, site: Site) -> tuple[ast.AST, CodeLine] | None:
    """None if its definition has changed since."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError, LookupError, AttributeError):
        module = read_module(site.file)
        definition = module.definitions.get(site.definition) or module.registration(site.definition)
        if definition and definition.hash == record.code[site.file][site.definition]:
            return definition.nodes[site.position], _line_of(site.file, module.lines, definition.nodes[site.position])
    return None


def _line_of(file: Path, lines: list[str], node: ast.AST) -> CodeLine:
    number, first, last = (getattr(node, key) for key in ("lineno", "col_offset", "end_col_offset"))
    line = lines[number - 1]
    start, end = (len(line.encode()[:offset].decode()) for offset in (first, last))  # `ast` counts bytes
    end = end if getattr(node, "end_lineno", 0) == number else len(line.rstrip())
    return CodeLine(os.path.relpath(file), number, start + 1, max(end - start, 1), line)


def with_python_lines(spec: RewardSpec, findings: Iterable[Finding]) -> list[Finding]:
    """What the user has since changed in the spec stays the spec's."""
    findings = list(findings)
    holder = sources_of(spec).of_the_import()
    if not findings or holder is None or (record := holder.imported) is None:
        return findings
    entries = entries_of(spec)

    def line_for(path: tuple[str | int, ...]) -> CodeLine | None:
        section, name, key, *_ = map(str, (*path[path[:1] == ("environment",) :], "", "", ""))
        entry = "terms" if section in ("base", "shaping") else section, name
        wrote, now = record.wrote.get(entry, {}), entries.get(entry, {})
        if any(token(one, now.get(one)) != wrote.get(one) for one in ("expr", "weight", "value", "when")):
            return None
        own, weight = record.places.get(entry), record.places.get(("weights", name)) if entry[0] == "terms" else None
        is_apart = own and weight and own[:2] != weight[:2] and "per" in wrote  # a manager's term, and its config
        site = (weight or own) if key == "weight" or (is_apart and key != "expr") else (own or weight)
        return found[1] if site and (found := node_at(record, site)) else None

    return [dataclasses.replace(one, python=one.python or line_for(one.place.path)) for one in findings]
