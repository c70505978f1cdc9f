"""A spec as YAML that a person would have written: short forms, no defaults, and one line where that fits."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from rewardkg.common.findings import KeyPath
from rewardkg.spec import import_record
from rewardkg.spec.models import RewardSpec, sources_of

_WIDEST = 120
_SECTIONS = ("signals", "endings", "metrics", "parameters", "define", "memory", "base", "shaping", "constraints")
_FEWEST_SHARED_LABELS = 3


def as_data(spec: RewardSpec) -> dict[str, Any]:
    """Give a spec as plain data, in short forms, and with no defaults."""
    data = {"rewardkg": spec.rewardkg, **spec.model_dump(exclude_defaults=True, warnings=False)}
    for holder in (data, data["environment"]):
        for name, parameter in holder.get("parameters", {}).items():
            if "unit" not in parameter:
                holder["parameters"][name] = parameter["value"]
    for role, name, term in spec.terms():
        for key, claims in (("rises_with", term.rises_with), ("falls_with", term.falls_with)):
            if claims and all(condition is None for condition in claims.values()):
                data[role][name][key] = list(claims)
    return data


def as_yaml(spec: RewardSpec, comments: Mapping[str, str] | None = None, folder: Path | None = None) -> str:
    """Write a spec as YAML. `comments` go above the top-level keys that they name.

    For a file in a `folder`, an import's record is kept.
    """
    data, comments = as_data(spec), dict(comments or {})
    if folder is not None and (holder := sources_of(spec).of_the_import()) and holder.imported:
        data[import_record.KEY], comments[import_record.KEY] = holder.imported.as_data(folder), import_record.COMMENT
    root = _styled(data, (), {})
    for key, comment in comments.items():
        lines = ("".join(filter(str.isprintable, line)) for line in comment.splitlines())
        root.yaml_set_comment_before_after_key(key, before="\n".join(lines))
    return _dumped(root)


def entry_as_yaml(path: KeyPath, value: Any, is_inline: bool = False) -> str:
    """Write `key: value` as it would stand at this place of a spec, with no indent and no last line break."""
    root = CommentedMap([(_scalar(path[-1], path), _styled(value, path, {}))])
    if not is_inline:
        return _dumped(root).removesuffix("\n")
    root.fa.set_flow_style()
    return _dumped(root).strip()[1:-1]


def _dumped(root: CommentedMap) -> str:
    yaml = YAML(pure=True)
    yaml.width = 1_000_000  # an expression is easier to search and to diff on one line
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    text = io.StringIO()
    yaml.dump(root, text)
    return text.getvalue()


def _styled(value: Any, path: KeyPath, shared: dict[Any, CommentedSeq]) -> Any:
    if isinstance(value, Mapping):
        mapping = CommentedMap((_scalar(key, path), _styled(one, (*path, key), shared)) for key, one in value.items())
        is_section = len(path) < 2 or (len(path) == 2 and path[1] in _SECTIONS and path[0] not in _SECTIONS)
        if path[:1] == (import_record.KEY,):  # it is not for reading, so it takes few lines
            if len(path) > 2:
                mapping.fa.set_flow_style()
        elif not is_section and 2 * len(path) + len(f"{path[-1]}: {value}") <= _WIDEST:
            mapping.fa.set_flow_style()
        return mapping
    if not isinstance(value, list | tuple):
        return _scalar(value, path)
    items = CommentedSeq(_styled(item, (*path, i), shared) for i, item in enumerate(value))
    if not any(isinstance(item, Mapping) for item in value):
        items.fa.set_flow_style()
    if len(path) == 4 and path[1::2] == ("signals", "labels") and len(value) >= _FEWEST_SHARED_LABELS:
        items.yaml_set_anchor(re.sub(r"\W", "_", f"{path[2]}_labels"))  # written only if it is used again
        return shared.setdefault(value, items)
    return items


def _scalar(value: Any, path: KeyPath) -> Any:
    if isinstance(value, str) and not value.isprintable():
        return DoubleQuotedScalarString(value)
    keeps_type = "options" in path  # a simulator may tell 1 from 1.0
    if isinstance(value, float) and value.is_integer() and 0 < abs(value) < 1e15 and not keeps_type:
        return int(value)
    return 0 if repr(value) == "0.0" and not keeps_type else value
