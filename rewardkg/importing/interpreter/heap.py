"""The user's objects as the followed code sees them. They are only read: what it assigns is kept in shadows."""

from __future__ import annotations

import collections
import enum
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import as_numpy, is_array, is_numeric, is_writable, shares_memory
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Bound, Choice, Handle, Ref, Traced, Unknown, is_a
from rewardkg.importing.slots import ABSENT, Root, Slot, item_step, stepped, words_of
from rewardkg.spec.origins import Accessor

_LONGEST = 300  # items of a container that is looked into
_LARGEST_TABLE = 5000  # numbers in a list, or in a list of lists
_DICTIONARIES = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_SEQUENCES = (list, tuple, collections.deque)
_CONSTANTS = (
    *(type(None), type(...), type(NotImplemented), str, bytes, complex, slice, range, type, enum.Enum, np.dtype),
    *(np.generic, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc, Handle),
    *(types.WrapperDescriptorType, types.MethodDescriptorType),
)


LENGTH = Accessor("__len__", None)


class Shadow(dict[str, Any]):
    """The attributes that were assigned to one object."""

    def __init__(self, run: Run, ref: Ref) -> None:
        self.ref = ref
        self.original = functools.partial(original, run, ref)


def is_constant(value: Any) -> bool:
    is_of_arrays = type(value).__module__.startswith(("torch", "jax", "numpy")) and (
        type(value).__name__ in ("dtype", "device", "Size", "layout", "Device") or callable(value)
    )
    return is_a(value, (*_CONSTANTS, int, float)) or (is_of_arrays and not hasattr(value, "forward"))


def holder_ref(run: Run, holder: Any, label: str = "") -> Ref:
    """Make a reference for what is found by no attribute of another object: a module's variables, a class, a cell, the
    subject.
    """
    if id(holder) not in run.by_identity or type(run.by_identity[id(holder)][1]) is not Ref:
        run.by_identity[id(holder)] = holder, Ref(holder, type(holder), (Root.of(holder, label),))
    return run.by_identity[id(holder)][1]  # type: ignore[no-any-return]


def shadow_of(run: Run, ref: Ref) -> Shadow:
    key = id(ref) if ref.slot is None or ref.moves else id(ref.real)
    if key not in run.shadows:
        run.shadows[key] = Shadow(run, ref)
    return run.shadows[key]  # type: ignore[no-any-return]


def read(run: Run, ref: Ref, step: Any) -> Any:
    """An attribute or an item that is stored, and not computed by Python code. ABSENT if there is none."""
    shadow = shadow_of(run, ref)
    return shadow[step] if step in shadow else original(run, ref, step)


def assign(run: Run, ref: Ref, step: Any, value: Any) -> None:
    if ref.slot is not None:
        run.note_change((*ref.slot, step))
        run.known.assigned[id(ref.real), step] = ref
    run.journal.write(shadow_of(run, ref), step, value)


def original(run: Run, ref: Ref, step: Any) -> Any:
    if ref.slot is None:
        return ABSENT
    slot = (*ref.slot, step)
    if slot in run.adopted:
        return run.adopted[slot]
    others = [one for (_, name), one in run.known.assigned.items() if name == step and one.slot != ref.slot]
    if any(one.cls is ref.cls and (ref.moves or one.moves) for one in others):
        return run.unknown(f"`{step}` is assigned through one object and read through another, which may be the same")
    try:
        value = stepped(ref.real, step)
    except (AttributeError, LookupError, ValueError):
        value = ABSENT
    except Exception as fault:  # a compiled property may raise anything
        return run.unknown(f"reading `{step}` raised {type(fault).__name__}")
    return adopt(run, slot, value, ref.moves)


def adopt(run: Run, slot: Slot | None, value: Any, moves: bool = False) -> Any:
    """What stands for a real value. With no slot, it is a constant that was just made."""
    if slot is None:
        result = _by_structure(run, None, value, moves)
        return run.journal.new(result) if is_a(result, list | dict | set) else result
    if slot not in run.adopted:
        result = _adopted(run, slot, value, moves)
        if run.source.is_live(run, slot) and type(result) is not Ref:
            return result
        run.adopted[slot] = result
    return run.adopted[slot]


def _adopted(run: Run, slot: Slot, value: Any, moves: bool) -> Any:
    if cause := run.known.irregular.get(slot) or _shared_state(run, slot, value):
        return Unknown(cause) if value is not ABSENT else Choice(formulas.unknown(cause), Unknown(cause), ABSENT)
    is_mutable = is_writable(value) or is_a(value, list | dict | set | collections.deque)
    is_shared = is_mutable and slot not in run.known.changed and not run.source.is_live(run, slot)
    if is_shared and id(value) in run.by_identity and not run.source.is_simulator:
        return run.by_identity[id(value)][1]
    result = run.source.supply(run, slot, value)
    if result is NotImplemented:
        result = _by_structure(run, slot, value, moves or run.source.moves(run, slot))
    if type(result) is Traced:
        result.born = 0  # it was there before the branch in which it is first read
    if is_mutable and type(result) is not Ref and id(result) not in run.origins:
        run.origins[id(result)] = slot, value
        run.answers["kept", id(result)] = result  # so that its id stays its own
        if is_shared:
            run.by_identity.setdefault(id(value), (value, result))
    return result


def _shared_state(run: Run, slot: Slot, value: Any) -> str | None:
    """An array or a list that is changed through one name cannot be followed under another."""
    for other, real in run.known.in_place.items():
        if other != slot and (real is value or shares_memory(real, value)):
            return f"`{_label(slot)}` shares its memory with `{_label(other)}`, which is changed"
    return None


def _label(slot: Slot) -> str:
    return ".".join(words_of(slot))


def _by_structure(run: Run, slot: Slot | None, value: Any, moves: bool) -> Any:
    def part(step: Any, item: Any) -> Any:
        return adopt(run, slot and (*slot, step), item, moves)

    if value is ABSENT or is_constant(value) or type(value) in (Traced, Unknown):
        return value
    if is_array(value):
        return Traced(Operand(value))
    if type(value) is types.MethodType:
        return Bound(value.__func__, part("__self__", value.__self__))
    if type(value) in (set, frozenset) and all(map(_is_key, value)):
        return type(value)(value)
    if (is_a(value, tuple) or type(value) in _SEQUENCES) and len(value) <= _LONGEST:
        steps = getattr(value, "_fields", range(len(value)))
        return with_items(value, [part(step, item) for step, item in zip(steps, value, strict=True)])
    if type(value) in _DICTIONARIES and len(value) <= _LONGEST and all(map(_is_key, value)):
        return _dictionary(run, slot, value, part)
    if not moves and id(value) in run.by_identity and type(run.by_identity[id(value)][1]) is Ref:
        return run.by_identity[id(value)][1]
    ref = Ref(value, type(value), slot or (Root.of(value),), moves)
    if not moves:
        run.by_identity[id(value)] = value, ref
    return ref


def _is_key(key: Any) -> bool:
    return all(map(_is_key, key)) if type(key) is tuple else is_constant(key)


def _dictionary(run: Run, slot: Slot | None, value: Any, part: Any) -> Any:
    if id(value) in run.by_identity and slot not in run.known.changed:
        return run.by_identity[id(value)][1]
    result = collections.defaultdict(value.default_factory) if hasattr(value, "default_factory") else type(value)()
    run.by_identity[id(value)] = value, result  # before its items, which may lead back to it
    keys = [*value, *(one[-1] for one in run.known.changed if one[:-1] == slot)]
    for key in dict.fromkeys(keys):
        if (item := part(item_step(key), value.get(key, ABSENT))) is not ABSENT:
            result[str(key) if isinstance(key, str) and not is_a(key, enum.Enum) else key] = item
    return result


def with_items(example: Any, items: list[Any]) -> Any:
    """A sequence of the same type."""
    if isinstance(example, collections.deque):
        return collections.deque(items, example.maxlen)
    if type(example).__module__ == "torch.return_types":
        return type(example)(items)
    return tuple.__new__(type(example), items) if hasattr(example, "_fields") else type(example)(items)


def as_table(value: Any) -> Any:
    """A number or an array as it is, a regular list of plain numbers as an array, and anything else as None."""
    if is_numeric(value):
        return None if is_a(value, enum.Enum) and not is_a(value, int) else value
    if type(value) not in _SEQUENCES or not 0 < len(value) <= _LARGEST_TABLE:
        return None
    rows = [row if is_a(row, int | float | np.number | np.bool_) else _row(row) for row in value]
    if any(row is None for row in rows) or len({np.shape(row) for row in rows}) > 1:
        return None
    return table if (table := np.array(rows)).size <= _LARGEST_TABLE and is_array(table) else None


def _row(row: Any) -> Any:
    return as_table(row) if type(row) in _SEQUENCES else None


def as_read(run: Run, slot: Slot, value: Any, formula: formulas.Formula, axis: int | None = None) -> Any:
    """A number, an array or a list of numbers, whose whole has this formula."""
    if is_numeric(value):
        return Traced(Operand(int(value) if is_a(value, enum.Enum) else value, formula, axis))

    def built(real: Any, positions: Iterator[int]) -> Any:
        if type(real) not in _SEQUENCES:
            return Traced(Operand(real, formulas.selected(formula, next(positions))))
        result = with_items(real, [built(item, positions) for item in real])
        if type(real) is not tuple:
            run.origins[id(result)] = slot, real
            run.answers["kept", id(result)] = result
        return result

    return built(value, iter(range(as_numpy(as_table(value)).size)))
