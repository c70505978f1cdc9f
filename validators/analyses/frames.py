"""`frame-mismatch`. It works on the expressions as written, since a rotation is only arithmetic once resolved."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewardkg.common.findings import Finding, KeyPath, Place, warning
from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Tree
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.validators.analyses import analysis


class Frame(NamedTuple):
    label: str
    is_rotated_out: bool = False  # then it is some frame other than the label's

    def __str__(self) -> str:
        return f"a frame rotated out of `{self.label}`" if self.is_rotated_out else f"the frame `{self.label}`"

    def differs_from(self, other: Frame) -> bool:
        if self.is_rotated_out or other.is_rotated_out:
            return self.label == other.label and self.is_rotated_out != other.is_rotated_out
        return self.label != other.label


# A value with no frame is None, and takes that of what it is added to. One that is computed from framed values in
# some other way, such as a rotation that is written out, is in an unknown frame, and so is any sum that holds it.
UNKNOWN = Frame("")
_ADDED = ("+", "-", "min", "max", "clip")
_COMPARED = ("<", "<=", ">", ">=", "==", "!=", "dot", "quat_angle")
_KEPT = ("-x", "prev", "yaw_quat", "quat_rotate", "quat_mul", syntax.INDEX)  # the first operand's


@analysis(needs_whole_reward=False)
def frame_mismatches(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if any(signal.frame for signal in resolved.spec.environment.signals.values()):
        frames = _Frames(resolved)
        for path in resolved.nodes:
            frames.of_expression(path)
        yield from frames.findings


class _Frames:
    def __init__(self, resolved: ResolvedReward) -> None:
        self._signals, self._trees = resolved.spec.environment.signals, resolved.trees
        self._known: dict[KeyPath, Frame | None] = {}
        self.findings: list[Finding] = []

    def of_expression(self, path: KeyPath) -> Frame | None:
        if path not in self._known:
            self._known[path] = self._of(self._trees.parsed[path], path)
        return self._known[path]

    def _of(self, tree: Tree, path: KeyPath) -> Frame | None:
        if isinstance(tree, Name) and (definition := self._trees.definition(tree.name)):
            return self.of_expression(definition)
        if isinstance(tree, Name) and tree.name in self._signals:
            label = self._signals[tree.name].frame
            return Frame(label) if label else None
        if not isinstance(tree, Call):
            return None
        operands = [self._of(arg, path) for arg in tree.args]
        framed = [frame for frame in operands if frame]
        name = tree.operator
        if not framed:
            return None
        if name in _KEPT:
            return operands[0] or (None if name == syntax.INDEX else UNKNOWN)
        if name in (*_ADDED, *_COMPARED, "quat_rotate_inverse"):
            shared = self._shared(framed, Place(path, tree.span))
            if name == "quat_rotate_inverse":
                return Frame(shared.label, True) if shared is not UNKNOWN and not shared.is_rotated_out else UNKNOWN
            return shared if name in _ADDED else None
        if name in ("norm", "any", "all", "and", "or", "not"):
            return None
        is_scaled = name in ("*", "/") and len(framed) == 1 and self._is_constant(tree.args[operands[0] is not None])
        return framed[0] if is_scaled else UNKNOWN

    def _is_constant(self, tree: Tree) -> bool:
        names = [part.name for part, _ in syntax.walk(tree) if isinstance(part, Name)]
        return all(self._trees.sections.get(name, ("parameters",))[-1] == "parameters" for name in names)

    def _shared(self, frames: list[Frame], place: Place) -> Frame:
        if UNKNOWN in frames:
            return UNKNOWN
        for other in frames[1:]:
            if other.differs_from(frames[0]):
                message = f"this mixes a value in {frames[0]} with one in {other}"
                help = "bring one into the other's frame, with `quat_rotate` or `quat_rotate_inverse`"
                self.findings.append(warning("frame-mismatch", message, place, help))
                return UNKNOWN
        return frames[0]
