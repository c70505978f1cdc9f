"""From whole batches, as the traced code sees them, to one environment, as a formula does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rewardkg.expr.nodes import Array, Shape
from rewardkg.importing import formulas
from rewardkg.importing.arrays.libraries import as_numpy, rows_agree
from rewardkg.importing.formulas import Formula, Untraceable

MIXES = "it combines values of different environments"
_UNEVEN = "it reads an array that differs between environments, and that is no input"


class Meaning(NamedTuple):
    """What is known of an array.

    With no formula it is a constant, and with no `axis` it is the same for every environment.
    """

    formula: Formula | None = None
    axis: int | None = None  # along which the environments lie


@dataclass(frozen=True, eq=False)
class Operand:
    """An array or a number as it is at one moment: an example of it, and its meaning."""

    value: Any
    formula: Formula | None = None
    axis: int | None = None
    masked: tuple[Operand, Operand] | None = None  # for `x[mask]`: x and the mask

    @property
    def cause(self) -> str | None:
        return self.formula.cause if self.formula else None

    @property
    def shape(self) -> Shape:
        return tuple(np.shape(self.value))

    @property
    def varies(self) -> bool:
        return self.formula is not None and self.formula.varies

    @property
    def kind(self) -> str:
        """NumPy's letter for its type."""
        return as_numpy(self.value).dtype.kind


@dataclass(frozen=True)
class Batch:
    """After `x.reshape(-1, 3)`, each environment has several rows. Those stay an axis of its formula."""

    size: int  # 0 for code that is written for one environment

    def by_environment(self, array: Array, axis: int) -> Array:
        """Lay an array out as [environments, *the shape for one]."""
        rows, spare = divmod(array.shape[axis], self.size)
        if spare or not rows:
            raise Untraceable(MIXES)
        own = () if rows == 1 else (rows,)
        split = array.reshape(*array.shape[:axis], self.size, *own, *array.shape[axis + 1 :])
        return np.moveaxis(split, axis, 0)

    def shared(self, array: Array, axis: int | None, cause: str = MIXES) -> Array:
        """What every environment has of the array."""
        if axis is None:
            return array
        rows = self.by_environment(array, axis)
        if not rows_agree(rows):
            raise Untraceable(cause)
        return np.asarray(rows[0])

    def own_shape(self, shape: Shape, axis: int | None) -> Shape:
        if axis is None:
            return shape
        rows = shape[axis] // self.size
        return (*shape[:axis], *(() if rows == 1 else (rows,)), *shape[axis + 1 :])

    def own_axis(self, dim: int, shape: Shape, axis: int | None) -> int:
        """A dimension of the whole array, as an axis of the formula."""
        dim %= len(shape) or 1
        if dim == axis:
            raise Untraceable(MIXES)
        return dim - 1 if axis is not None and dim > axis and shape[axis] == self.size else dim

    def formula(self, operand: Operand, shape: Shape, axis: int | None, keep: int = 0) -> Formula:
        """An operand that is broadcast to this shape, whose environments lie along `axis`.

        The last `keep` dimensions of the operand take no part in that.
        """
        leading = operand.shape[: len(operand.shape) - keep]
        at = None if axis is None else axis - (len(shape) - len(leading))
        if operand.axis is not None:
            assert operand.formula is not None
            if axis is None or operand.axis != at or leading[operand.axis] != shape[axis]:
                raise Untraceable(MIXES)
            return operand.formula
        if at is None or axis is None or at < 0:
            return operand.formula or formulas.constant(as_numpy(operand.value))
        spread = (*operand.shape[:at], shape[axis], *operand.shape[at + 1 :])
        if operand.formula is None:
            return formulas.constant(self.shared(np.broadcast_to(as_numpy(operand.value), spread), at, _UNEVEN))
        source, positions = formulas.source_of(operand.formula)
        return formulas.selected(source, self.shared(np.broadcast_to(positions, spread), at, _UNEVEN))

    def broadcast(self, operands: list[Operand], keep: int = 0) -> tuple[list[Formula], int | None]:
        """Give the operands' formulas, and the axis of the environments once they are broadcast together."""
        shapes = [operand.shape[: len(operand.shape) - keep] for operand in operands]
        shape = np.broadcast_shapes(*shapes)
        axis = None
        for operand, own in zip(operands, shapes, strict=True):
            if operand.axis is not None and operand.axis >= len(own):
                raise Untraceable(MIXES)
            if operand.axis is not None:
                axis = operand.axis + len(shape) - len(own)
        return [self.formula(operand, shape, axis, keep) for operand in operands], axis

    def origins(self, operand: Operand, moved: Array) -> tuple[Array, int | None]:
        """Trace where moved elements came from.

        `moved` holds flat positions in the operand, or -1. Gives them for one environment, and their batch axis.
        """
        if operand.axis is None:
            return moved, None
        table = self.by_environment(formulas.positions_in(operand.shape), operand.axis).reshape(self.size, -1)
        environment, position = np.divmod(np.argsort(table.ravel())[moved], table.shape[1])
        is_taken = moved >= 0
        for axis, length in enumerate(moved.shape):
            if length and length % self.size == 0:
                owners = np.arange(self.size).repeat(length // self.size)
                owners = owners.reshape(-1, *[1] * (moved.ndim - axis - 1))
                if ((environment == owners) | ~is_taken).all():
                    return self.shared(np.where(is_taken, position, -1), axis), axis
        raise Untraceable(MIXES)
