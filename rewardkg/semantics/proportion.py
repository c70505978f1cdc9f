"""Whether two nodes are the same function up to a factor, however their sums and products are ordered."""

from __future__ import annotations

from collections.abc import Hashable

from rewardkg.expr.nodes import Node, ordered

_DIGITS = 12
_UNORDERED = ("minimum", "maximum", "and", "or", "==", "!=")
_MIRRORED = {">": "<", ">=": "<="}
_LINEAR = ("sum", "select")


class Forms:
    """Writes each node as a factor times a form. Equal forms get one number, and are equal functions."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[Node, tuple[float, int]] = {}
        self._one = self._number("one")

    def of(self, root: Node) -> tuple[float, int]:
        for node in ordered([root], stop=self._known, folded=True):
            self._known[node] = self._written(node)
        return self._known[root]

    def _number(self, form: Hashable) -> int:
        return self._numbers.setdefault(form, len(self._numbers))

    def _written(self, node: Node) -> tuple[float, int]:
        if node.scalar is not None:
            return node.scalar, self._one
        if node.value is not None:
            return 1.0, self._number((node.shape, node.value.tobytes()))
        if not node.args:
            return 1.0, self._number(node)
        name, operands = node.op.name, [self._known[arg] for arg in node.args]
        (factor, form), (other_factor, other_form) = operands[0], operands[-1]
        if name == "-x":
            return -factor, form
        if name in _LINEAR:
            return factor, self._number((name, node.detail, form))
        if name in ("abs", "square"):
            return abs(factor) * (abs(factor) if name == "square" else 1), self._number((name, form))
        if name == "*":
            forms = sorted(one for one in (form, other_form) if one != self._one)
            return factor * other_factor, forms[0] if len(forms) == 1 else self._number((name, *forms))
        if name == "/" and other_factor:
            return factor / other_factor, form if other_form == self._one else self._number((name, form, other_form))
        if name in ("+", "-") and factor and other_factor:
            parts = sorted([(form, factor), (other_form, other_factor if name == "+" else -other_factor)])
            (first, lead), (second, rest) = parts
            return lead, self._number(("+", first, second, _rounded(rest / lead)))
        rounded = [(_rounded(factor), form) for factor, form in operands]
        if name in _MIRRORED:
            name, rounded = _MIRRORED[name], rounded[::-1]
        return 1.0, self._number((name, node.detail, *(sorted(rounded) if name in _UNORDERED else rounded)))


def _rounded(factor: float) -> str:
    return f"{factor:.{_DIGITS}g}"
