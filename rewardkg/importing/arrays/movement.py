"""What indexing, reshaping and joining mean. Each is run again on the elements' positions, to see where they go."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from rewardkg.expr import syntax
from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import MIXES, Meaning, Operand
from rewardkg.importing.arrays.libraries import as_numpy, beside, copied, is_jax, like
from rewardkg.importing.arrays.operations import HANDLERS, Step, as_operand, fixed, handles
from rewardkg.importing.formulas import Formula, Untraceable, applied, constant, elementwise, positions_in, selected

_MOST_LISTED = 8  # elements of a vector that is written out after an assignment to some of them


@handles("view reshape squeeze unsqueeze expand_dims expand broadcast_to flatten ravel unflatten permute transpose")
@handles("T mT t swapaxes moveaxis movedim flip roll repeat tile repeat_interleave narrow select index_select take")
@handles("unbind split chunk diagonal atleast_1d atleast_2d")
def _moved(step: Step, x: Operand, *args: Any, **options: Any) -> Meaning | list[Meaning]:
    for option in (*args, *options.values()):
        for part in option if isinstance(option, list | tuple) else [option]:
            fixed(part)
    return _followed(step, x)


@handles("expand_as view_as reshape_as")
def _followed(step: Step, x: Operand, other: Any = None) -> Meaning | list[Meaning]:
    if x.formula is None:
        return [Meaning()] * len(step.result) if isinstance(step.result, tuple | list) else Meaning()

    def meaning(moved: Any) -> Meaning:
        assert x.formula is not None
        if not as_numpy(moved).size:
            raise Untraceable("it selects nothing from an array")
        positions, axis = step.batch.origins(x, as_numpy(moved))
        return Meaning(selected(x.formula, positions), axis)

    moved = step.again(beside(x.value, positions_in(x.shape)))
    return list(map(meaning, moved)) if isinstance(moved, tuple | list) else meaning(moved)


@handles("broadcast_tensors")
def _broadcast(step: Step, *arrays: Operand) -> list[Meaning]:
    operands, axis = step.batch.broadcast(list(arrays))
    shape = step.batch.own_shape(tuple(step.result[0].shape), axis)
    return [Meaning(selected(one, np.broadcast_to(positions_in(one.shape), shape)), axis) for one in operands]


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _varies(part: Any) -> bool:
    if isinstance(part, slice):
        return any(map(_varies, (part.start, part.stop, part.step)))
    return isinstance(part, Operand) and part.varies


@handles("getitem")
def _item(step: Step, x: Any, key: Any) -> Meaning | list[Meaning]:
    x, parts = as_operand(x), _parts(key)
    if not any(map(_varies, parts)):
        return _followed(step, x)
    if x.axis is None and all(_is_one_position(part) or not isinstance(part, Operand) for part in parts):
        return Meaning(_entry(x.formula or constant(as_numpy(x.value)), parts))
    if any(isinstance(part, slice) and _varies(part) for part in parts):
        raise Untraceable("it selects elements by the data")
    *before, position = parts
    is_one_each = _varies(position) and position.shape == (step.batch.size,) and position.kind in "iu"
    if is_one_each and not before and x.axis is None:
        return _looked_up(x.formula or constant(as_numpy(x.value)), position.formula)
    is_own_row = len(before) == 1 and np.array_equal(as_numpy(fixed(before[0])), np.arange(step.batch.size))
    if is_one_each and is_own_row and x.axis == 0 and x.formula:
        return _looked_up(x.formula, position.formula)
    raise Untraceable("it selects elements by the data")


def _is_one_position(part: Any) -> bool:
    return isinstance(part, Operand) and not part.shape and part.kind in "iu"


def _axes_by_data(parts: tuple[Any, ...]) -> list[int]:
    if not all(
        _is_one_position(one) or (isinstance(one, int | np.integer | slice) and not _varies(one)) for one in parts
    ):
        raise Untraceable("it selects elements by the data")
    return [axis for axis, part in enumerate(parts) if _varies(part)]


def _entry(table: Formula, parts: tuple[Any, ...]) -> Formula:
    """The axes that the data picks from come first, and are then looked up one by one."""
    by_data = _axes_by_data(parts)
    positions = np.moveaxis(positions_in(table.shape), by_data, range(len(by_data)))
    entry = selected(table, positions[(*[slice(None)] * len(by_data), *(one for one in parts if not _varies(one)))])
    for axis in by_data:
        entry = applied(syntax.INDEX, entry.shape[1:], entry, parts[axis].formula)
    return entry


def _with_entry(step: Step, x: Operand, parts: tuple[Any, ...], new: Operand) -> Formula:
    """After an assignment at a position that the data picks."""
    by_data = _axes_by_data(parts)
    key = tuple(slice(None) if _varies(part) else part for part in parts)
    kept = [axis for axis in range(len(x.shape)) if axis >= len(key) or isinstance(key[axis], slice)]
    own = [size for axis, size in zip(kept, np.empty(x.shape)[key].shape, strict=True) if axis not in by_data]
    taken = np.full(x.shape, -1)
    taken[key] = np.expand_dims(np.broadcast_to(positions_in(new.shape), own), [kept.index(one) for one in by_data])
    test = constant(taken >= 0) if (taken < 0).any() else None
    for axis in by_data:
        size, position = x.shape[axis], parts[axis].formula
        places = constant(np.arange(size).reshape(size, *[1] * (len(x.shape) - axis - 1)))
        is_there = elementwise("==", places, elementwise("%", position, constant(size)))
        test = elementwise("and", test, is_there) if test else is_there
    assert test is not None
    value = selected(new.formula or constant(as_numpy(new.value)), taken.clip(0))
    return elementwise("where", test, value, step.batch.formula(x, x.shape, None))


def _looked_up(table: Formula, position: Formula) -> Meaning:
    return Meaning(applied(syntax.INDEX, table.shape[1:], table, position), 0)


@handles("gather take_along_dim take_along_axis")
def _gathered(step: Step, x: Operand, *args: Any, **options: Any) -> Meaning | list[Meaning]:
    index = next((one for one in (*args, *options.values()) if _varies(one)), None)
    if index is None:
        return _followed(step, x)
    if x.formula is None or x.axis != 0 or len(x.shape) != 2 or index.shape != (step.batch.size, 1):
        raise Untraceable("it selects several elements by the data")
    entry = applied(syntax.INDEX, (), x.formula, selected(index.formula, 0))
    return Meaning(selected(entry, [0]), 0)


def with_item(array: Any, key: Any, new: Any) -> Any:
    """A copy of a real array, after `array[key] = new`."""
    if is_jax(array):
        return array.at[key].set(new)
    result = copied(array)
    result[key] = new
    return result


@handles("setitem")
def _with_item(step: Step, x: Operand, key: Any, new: Any) -> Meaning:
    """The whole array, after `x[key] = new`."""
    parts, value = _parts(key), as_operand(new)
    if x.kind != "f" and value.kind != x.kind:  # the array's type wins
        as_stored = like(x.value, as_numpy(value.value))
        value = Operand(as_stored, *HANDLERS["astype"](dataclasses.replace(step, result=as_stored), value))
    if any(map(_is_one_position, parts)) and x.axis is None and value.axis is None:
        return Meaning(_with_entry(step, x, parts, value))
    if any(map(_varies, parts)):
        mask = parts[0]
        rest_is_whole = all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in parts[1:])
        if not (isinstance(mask, Operand) and mask.varies and mask.kind == "b" and rest_is_whole) or value.shape:
            raise Untraceable("it assigns to elements that the data selects")
        return where_masked(step, mask, value, x)

    blank, positions = (beside(x.value, one) for one in (np.full(x.shape, -1), positions_in(value.shape)))
    moved = with_item(blank, tuple(map(fixed, parts)), positions)
    if value.axis is None:
        axis = x.axis
        taken = as_numpy(moved) >= 0
        if value.formula is None:
            incoming = Operand(np.where(taken, as_numpy(step.result), 0))
        else:
            incoming = Operand(step.result, selected(value.formula, as_numpy(moved).clip(0)))
        assigned = step.batch.formula(incoming, x.shape, axis)
        is_assigned = step.batch.shared(taken, axis)
    else:
        assert value.formula is not None
        positions, axis = step.batch.origins(value, as_numpy(moved))
        assigned = selected(value.formula, positions.clip(0))
        is_assigned = positions >= 0
    if is_assigned.all():
        return Meaning(assigned, axis)
    old = step.batch.formula(x, x.shape, axis)
    if is_assigned.ndim == 1 and len(is_assigned) <= _MOST_LISTED:
        return Meaning(
            formulas.listed([selected(assigned if is_new else old, i) for i, is_new in enumerate(is_assigned)]), axis
        )
    return Meaning(elementwise("where", constant(is_assigned), assigned, old), axis)


def where_masked(step: Step, mask: Operand, new: Operand, old: Operand) -> Meaning:
    """A mask that is an index lies along the first axes, and not the last."""
    assert mask.formula is not None
    extra = (1,) * (len(old.shape) - len(mask.shape))
    formula = selected(mask.formula, positions_in((*mask.formula.shape, *extra)))
    spread = Operand(as_numpy(mask.value).reshape(*mask.shape, *extra), formula, mask.axis)
    operands, axis = step.batch.broadcast([spread, new, old])
    return Meaning(elementwise("where", *operands), axis)


def _joined(step: Step, items: Any) -> tuple[list[Formula], int | None]:
    operands = list(map(as_operand, items))
    axes = {operand.axis for operand in operands} - {None}
    if len(axes) > 1:
        raise Untraceable(MIXES)
    axis = axes.pop() if axes else None
    return [step.batch.formula(operand, operand.shape, axis) for operand in operands], axis


@handles("stack")
def _stacked(step: Step, items: Any, dim: int = 0) -> Meaning:
    operands, axis = _joined(step, items)
    shape = step.shape
    if axis is not None and dim % len(shape) <= axis:
        axis += 1
    own = step.batch.own_axis(dim, shape, axis)
    if own == 0:
        return Meaning(formulas.listed(operands), axis)
    return Meaning(
        applied("stack", step.batch.own_shape(shape, axis), formulas.listed(operands), axis=constant(own)), axis
    )


@handles("cat concat concatenate")
def _concatenated(step: Step, items: Any, dim: int = 0) -> Meaning:
    items = [item for item in items if 0 not in as_operand(item).shape or as_operand(item).cause]
    operands, axis = _joined(step, items)
    shape = step.shape
    own = step.batch.own_axis(dim, shape, axis)
    if all(operand.shape == (1,) for operand in operands):
        return Meaning(formulas.listed([selected(operand, 0) for operand in operands]), axis)
    options = {"axis": constant(own)} if own else {}
    together = applied(syntax.LIST, (), *operands)  # they differ in shape, so this is no array
    return Meaning(applied("concat", step.batch.own_shape(shape, axis), together, **options), axis)


def _flat(item: Any) -> Operand:
    operand = as_operand(item)
    if operand.axis is not None:
        raise Untraceable(MIXES)
    flat = as_numpy(operand.value).ravel()
    return Operand(flat, operand.formula and selected(operand.formula, positions_in(flat.shape)))


@handles("append")
def _appended(step: Step, x: Any, other: Any) -> Meaning | list[Meaning]:
    return _concatenated(step, [_flat(x), _flat(other)])


@handles("hstack column_stack vstack")
def _side_by_side(step: Step, items: Any) -> Meaning | list[Meaning]:
    if step.name == "hstack" and len(step.shape) == 1:
        return _concatenated(step, list(map(_flat, items)))
    are_vectors = all(len(as_operand(item).shape) == 1 for item in items)
    if step.name == "vstack":
        return _stacked(step, items) if are_vectors else _concatenated(step, items)
    if step.name == "column_stack" and are_vectors:
        return _stacked(step, items, 1)
    if len({len(as_operand(item).shape) for item in items}) > 1:
        raise Untraceable(f"`{step.name}` joins arrays of different ranks")
    return _concatenated(step, items, 0 if are_vectors else 1)
