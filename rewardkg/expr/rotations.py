"""Functions of vectors and quaternions, which lie along the last axis. A quaternion is (w, x, y, z)."""

from __future__ import annotations

from rewardkg.expr.arranging import stacked
from rewardkg.expr.functions import ONE, ZERO, function, pure, reduced, sum_of
from rewardkg.expr.indexing import select
from rewardkg.expr.nodes import Node, call, constant, mismatch


def _components(x: Node, count: int, what: str) -> list[Node]:
    if x.shape[-1:] != (count,):
        raise mismatch(f"{what} has {count} elements in its last axis, but this has shape {list(x.shape)}")
    return [select(x, (*[slice(None)] * (len(x.shape) - 1), i)) for i in range(count)]


def _cross(a: list[Node], b: list[Node]) -> list[Node]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]


@function("quat_angle")
def _quat_angle(p: Node, q: Node, /) -> Node:
    """The angle in [0, pi] of the rotation between two quaternions: 2 atan2(|v|, |w|) of conj(p) q.

    Unlike 2 acos(|p . q|), this is accurate near zero and needs no unit length.
    """
    (pw, *pv), (qw, *qv) = _components(p, 4, "a quaternion"), _components(q, 4, "a quaternion")
    vector = [pw * b - qw * a - c for a, b, c in zip(pv, qv, _cross(pv, qv), strict=True)]
    sine = call("sqrt", sum_of(part**2 for part in vector))
    return call("abs", call("atan2", sine, call("abs", reduced("sum", p * q, constant(-1))))) * pure(2)


@function("cross")
def _cross_product(a: Node, b: Node, /) -> Node:
    return stacked(_cross(_components(a, 3, "a vector"), _components(b, 3, "a vector")), -1)


def _rotated(w: Node, u: list[Node], v: Node) -> Node:
    """v + 2 u x (u x v - w v), which turns v by the inverse of the unit quaternion (w, u)."""
    parts = _components(v, 3, "a vector")
    inner = [turned - w * part for turned, part in zip(_cross(u, parts), parts, strict=True)]
    return stacked([part + change * 2 for part, change in zip(parts, _cross(u, inner), strict=True)], -1)


@function("quat_rotate_inverse")
def _quat_rotate_inverse(q: Node, v: Node, /) -> Node:
    """A world vector in the frame of a unit quaternion."""
    w, *u = _components(q, 4, "a quaternion")
    return _rotated(w, u, v)


@function("quat_rotate")
def _quat_rotate(q: Node, v: Node, /) -> Node:
    """A vector of that frame, in the world."""
    w, *u = _components(q, 4, "a quaternion")
    return _rotated(-w, u, v)


@function("quat_conjugate")
def _quat_conjugate(q: Node, /) -> Node:
    w, *u = _components(q, 4, "a quaternion")
    return stacked([w, *(-part for part in u)], -1)


@function("quat_mul")
def _quat_mul(p: Node, q: Node, /) -> Node:
    """Hamilton's product: the rotation q, and then p."""
    pw, *pv = _components(p, 4, "a quaternion")
    qw, *qv = _components(q, 4, "a quaternion")
    w = pw * qw - sum_of(a * b for a, b in zip(pv, qv, strict=True))
    vector = [pw * b + qw * a + c for a, b, c in zip(pv, qv, _cross(pv, qv), strict=True)]
    return stacked([w, *vector], -1)


@function("yaw_quat")
def _yaw_quat(q: Node, /) -> Node:
    """The turn about the z axis that has the heading of a unit quaternion."""
    w, x, y, z = _components(q, 4, "a quaternion")
    half = call("atan2", (w * z + x * y) * 2, ONE - (y**2 + z**2) * 2) / 2
    zero = half * ZERO
    return stacked([call("cos", half), zero, zero, call("sin", half)], -1)
