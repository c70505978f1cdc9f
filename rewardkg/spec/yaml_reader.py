"""YAML 1.2 to plain data, noting where each key and value is written."""

from __future__ import annotations

import re
import warnings
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, Span, invalid
from rewardkg.expr import limits
from rewardkg.spec.sources import Document, Offsets

_TAG = "tag:yaml.org,2002:"
_DEEPEST = 40
_NO_BREAK = "this is a no-break space, as from a web page; type an ordinary one"
_QUOTE = 'quote the expression, as in expr: "min(a, b[0])": YAML reads its commas, brackets and colons as its own'


def read_yaml(document: Document) -> Any:
    """The document's data. Keys are always text, as written. Fills `document.entries`."""
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(document.text)
    except MarkedYAMLError as fault:
        raise _syntax_error(document, fault) from None
    except ReaderError as fault:
        raise document.refusal("the file holds a control character", (fault.position, fault.position)) from None
    except RecursionError:
        raise document.refusal(f"the file is nested past the limit of {_DEEPEST} levels", (0, 0)) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as fault:
        raise document.refusal(f"broken YAML: {fault}", (0, 0)) from None
    if root is None:
        raise document.refusal("the file is empty", (0, 0), "`rewardkg init` writes a starter")
    builder = _Builder(document, yaml)
    data = builder.build(root, (), (root.start_mark.index, root.start_mark.index))
    if builder.findings:
        raise InvalidReward(builder.findings)
    return data


def _syntax_error(document: Document, fault: MarkedYAMLError) -> InvalidReward:
    mark = fault.problem_mark or fault.context_mark
    at = min(mark.index if mark else 0, len(document.text.rstrip()))
    before = document.text[document.text.rfind("\n", 0, at) + 1 : at + 1]
    message, help = f"broken YAML: {fault.problem or fault.context}", None
    if "\t" in before:
        help = "YAML takes spaces, not tabs"
    elif (pasted := document.text.find(":\xa0")) >= 0:
        at, help = pasted + 1, _NO_BREAK
    elif re.search(r"\b(expr|potential|when|require|update|from): +[^\s\"'].*[][(:]", before[-500:]):
        help = _QUOTE
    elif "mapping values" in message:
        help = "quote text that holds a colon, and check this line's indent"
    elif fault.context and fault.context_mark and fault.problem:
        message += f", {fault.context} that starts on line {fault.context_mark.line + 1}"
    return document.refusal(message, (at, at + 1), help)


def _span(node: Any) -> Span:
    return node.start_mark.index, node.end_mark.index


class _Builder:
    def __init__(self, document: Document, yaml: YAML) -> None:
        self._document, self._yaml = document, yaml
        self._size = 0
        self.findings: list[Finding] = []

    def _grow(self, node: Any, depth: int) -> None:
        """Count what aliases expand to, before it is built."""
        self._size += 1 + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if self._size > limits.SPEC_BYTES:
            raise self._document.refusal("with its aliases expanded, the file passes the limit of 1 MB", _span(node))
        if depth > _DEEPEST:
            raise self._document.refusal(f"the file is nested past the limit of {_DEEPEST} levels", _span(node))

    def _report(self, message: str, node: Any, help: str | None = None) -> None:
        self.findings.append(self._document.pin(invalid(message, Place(), help), _span(node)))

    def build(self, node: Any, path: KeyPath, key: Span) -> Any:
        self._grow(node, len(path))
        self._document.entries[path] = Offsets(key, _span(node), node.value if isinstance(node, ScalarNode) else None)
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            pairs = self._pairs(node, len(path))
            return {name: self.build(value, (*path, name), _span(key)) for name, (key, value) in pairs.items()}
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self.build(item, (*path, i), _span(item)) for i, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value", "merge"):
            return node.value
        if isinstance(node, ScalarNode) and kind in ("int", "float", "bool", "null"):
            try:
                return self._yaml.constructor.construct_object(node)
            except (ValueError, LookupError):
                return node.value
        self._report(f"the tag `{kind}` is not allowed", node, "quote a value that starts with `!`")
        return None

    def _pairs(self, node: Any, depth: int) -> dict[str, tuple[Any, Any]]:
        own: dict[str, tuple[Any, Any]] = {}
        merged: dict[str, tuple[Any, Any]] = {}
        previous = None
        for key, value in node.value:
            self._grow(key, depth)
            if not isinstance(key, ScalarNode):
                self._report("a key must be plain text", key, _QUOTE)
            elif ":\xa0" in key.value:
                at = self._document.text.find("\xa0", key.start_mark.index)
                raise self._document.refusal("YAML needs a space after the colon", (at, at + 1), _NO_BREAK)
            elif key.tag == _TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    self._grow(source, depth)
                    if isinstance(source, MappingNode):
                        merged = self._pairs(source, depth + 1) | merged
                    else:
                        self._report("`<<` merges only mappings", source)
            elif node.flow_style and self._cut_at_comma(previous, key, value):
                break
            elif key.value in own:
                self._report(
                    f"`{key.value}` is given twice; first on line {own[key.value][0].start_mark.line + 1}",
                    key,
                )
            else:
                own[key.value] = key, value
            previous = value
        return merged | own

    def _cut_at_comma(self, previous: Any, key: Any, value: Any) -> bool:
        """Inside braces a comma ends a value, and what follows it becomes a key with no value."""
        has_colon = self._document.text[key.end_mark.index :][:20].lstrip().startswith(":")
        if has_colon or value.value != "" or not isinstance(previous, ScalarNode) or previous.style:
            return False
        if previous.value.count("(") > previous.value.count(")"):
            self._report("a comma inside braces cuts this expression short", previous, _QUOTE)
        elif previous.value[-1:].isdigit() and key.value[:1].isdigit():
            self._report("a comma inside braces cuts this number short", previous, "write a decimal point")
        elif previous.value:
            self._report("a comma inside braces cuts this text short", previous, "quote it")
        return bool(previous.value)
