"""Attributes, looked up as Python does."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
import types
from typing import Any

from rewardkg.importing.arrays.libraries import is_array, is_jax, is_tensor
from rewardkg.importing.interpreter import arrays, calls, effects, heap, items, transforms
from rewardkg.importing.interpreter.branches import split
from rewardkg.importing.interpreter.run import Reading, Run
from rewardkg.importing.interpreter.source_code import is_followed, is_library, module_of
from rewardkg.importing.interpreter.values import (
    Bound,
    Handle,
    Intrinsic,
    Method,
    Ref,
    Super,
    Traced,
    Unknown,
    cause_in,
    is_a,
    is_container,
    is_number,
    may_be_absent,
    operand_of,
)
from rewardkg.importing.slots import ABSENT
from rewardkg.spec.origins import Key

_OF_ANY_SIZE = ("ndim", "dim", "dtype", "device", "is_cuda", "requires_grad", "is_floating_point")
_OF_THE_SIZE = ("shape", "size", "numel", "nelement")


def get_attribute(run: Run, owner: Any, name: str) -> Any:
    found = items.present(run, look_up(run, owner, name))
    return run.unknown(f"it reads `{name}`, which is not there") if found is ABSENT else found


def look_up(run: Run, owner: Any, name: str) -> Any:
    """ABSENT if there is none."""
    return split(run, [owner], lambda one: _attribute(run, one, name))


def _attribute(run: Run, owner: Any, name: str) -> Any:
    if type(owner) is Ref:
        return _of_an_object(run, owner, name)
    if type(owner) is Super:
        cls = class_of(owner.owner)
        return _bound(run, _in_classes(cls.__mro__[cls.__mro__.index(owner.after) + 1 :], name)[1], owner.owner, name)
    if is_a(owner, Unknown):
        return _of_an_unknown(run, owner, name)
    if is_number(owner) and not is_a(owner, enum.Enum):
        return _of_an_array(run, owner, name)
    if is_a(owner, tuple) and name in getattr(owner, "_fields", getattr(owner, "__match_args__", ())):
        return getattr(owner, name)
    if is_container(owner):
        _, member = _in_classes(type(owner).__mro__, name)
        if member is ABSENT or name in ("maxlen", "_fields"):
            return getattr(owner, name, ABSENT)
        return _bound(run, member, owner, name) if is_followed(getattr(member, "fget", member)) else Method(owner, name)
    if type(owner) is Bound:
        return owner.owner if name == "__self__" else _attribute(run, owner.function, name)
    if is_a(owner, types.ModuleType) and not is_library(owner.__name__) and name in vars(owner):
        return heap.read(run, heap.holder_ref(run, vars(owner)), Key(name))
    if is_a(owner, type) and is_followed(owner) and not issubclass(owner, enum.Enum):
        holder, member = _in_classes(owner.__mro__, name)
        if not hasattr(type(member), "__get__") and (member is not ABSENT or not hasattr(owner, name)):
            return heap.read(run, heap.holder_ref(run, holder or owner), name)
    if is_followed(owner) and type(owner) is types.FunctionType and not name.startswith("__"):
        return heap.read(run, heap.holder_ref(run, owner), name)
    try:
        return heap.adopt(run, None, getattr(owner, name))
    except AttributeError:
        return ABSENT


def class_of(value: Any) -> type:
    if type(value) is Ref:
        return value.cls
    return type(value.now.value) if type(value) is Traced else value.__class__


def _in_classes(classes: Any, name: str) -> tuple[Any, Any]:
    return next(((one, vars(one)[name]) for one in classes if name in vars(one)), (None, ABSENT))


def _bound(run: Run, member: Any, owner: Any, name: str) -> Any:
    if type(member) is property and is_followed(member.fget):
        return calls.call(run, member.fget, [owner], {})
    if type(member) is staticmethod:
        return member.__func__
    if type(member) is classmethod:
        return Bound(member.__func__, class_of(owner))
    if member is ABSENT or not hasattr(type(member), "__get__"):
        return heap.adopt(run, None, member)
    return Bound(member, owner) if callable(member) else run.unknown(f"it reads `{name}`, which compiled code computes")


def _of_an_object(run: Run, ref: Ref, name: str) -> Any:
    if name == "__class__":
        return ref.cls
    if name == "__dict__":
        return run.unknown("it reads all of an object's attributes at once")
    holder, member = _in_classes(ref.cls.__mro__, name)
    if type(member) is property and is_followed(member.fget):
        before = Reading((*(ref.slot or ()), name), member.fget, None, run.moment.now.formula, len(run.changes))
        value = calls.call(run, member.fget, [ref], {})
        if ref.slot and not ref.moves and not run.facts and len(run.changes) == before.changes and cause_in(value):
            run.properties.append(before._replace(value=value))
        return value
    is_own = name in heap.shadow_of(run, ref) or name in getattr(ref.real, "__dict__", ())
    if type(member) is functools.cached_property and not is_own and is_followed(member.func):
        set_attribute(run, ref, name, value := calls.call(run, member.func, [ref], {}))
        return value
    is_routine = (callable(member) and hasattr(type(member), "__get__")) or type(member) in (staticmethod, classmethod)
    if is_routine and not is_own:
        return _bound(run, member, ref, name)
    if not is_own and holder is not None and not hasattr(type(member), "__get__"):
        shared = heap.holder_ref(run, holder)
        if ref.slot is None or (id(holder), name) in run.known.assigned:
            return heap.read(run, shared, name)
    fallback = _in_classes(ref.cls.__mro__, "__getattr__")[1]
    if not is_own and member is ABSENT and is_followed(fallback):
        return calls.call(run, fallback, [ref, name], {})
    found = heap.read(run, ref, name)
    if may_be_absent(found) and holder is not None and not hasattr(type(member), "__get__"):
        return items.or_else(run, found, heap.read(run, heap.holder_ref(run, holder), name))
    return found


def _of_an_unknown(run: Run, owner: Unknown, name: str) -> Any:
    if is_array(owner.example) or (owner.number and owner.number.now.shape):
        return _of_an_array(run, owner.as_number(owner.example), name)
    example = ABSENT
    with contextlib.suppress(Exception):
        example = getattr(owner.example, name)
    key = (name, run.moment.now.formula)
    if key not in owner.parts:
        owner.parts[key] = part = run.unknown("", owner, example=ABSENT if callable(example) else example)
        if is_a(part, Unknown):
            part.parts["#method"] = Method(owner, name)
    return owner.parts[key]


def _of_an_array(run: Run, array: Any, name: str) -> Any:
    now = operand_of(array)
    if name == "torch" and is_tensor(now.value):  # Isaac Lab's arrays give themselves so
        return array
    if name == "at" and is_jax(now.value):
        return transforms.updates_of(run, array)
    found = getattr(now.value, name, ABSENT)
    if found is ABSENT:
        return run.unknown("", array) if now.cause else found
    if name in _OF_THE_SIZE and now.cause:
        return run.unknown("", array)
    if name in _OF_THE_SIZE or name in _OF_ANY_SIZE:
        return Intrinsic(lambda *args: calls.on_constants(run, found, args, {})) if callable(found) else found
    if callable(found):
        return Method(array, name)
    if name == "flat":
        return arrays.operate(run, "ravel", lambda x: x.reshape(-1), (array,))
    return arrays.operate(run, "detach" if name == "data" else name, operator.attrgetter(name), (array,))


def call_special(run: Run, owner: Any, name: str, *args: Any) -> Any:
    """A method such as `__len__`, if it is written in Python that is followed. Otherwise ABSENT."""
    if type(owner) is not Ref and not (is_a(owner, tuple) and type(owner) is not tuple):
        return ABSENT
    member = _in_classes(class_of(owner).__mro__, name)[1]
    return calls.call(run, member, [owner, *args], {}) if is_followed(member) else ABSENT


def set_attribute(run: Run, owner: Any, name: str, value: Any) -> None:
    """ABSENT deletes it."""
    split(run, [owner], lambda one: _set(run, one, name, value))


def _set(run: Run, owner: Any, name: str, value: Any) -> None:
    if type(owner) is Ref:
        member = _in_classes(owner.cls.__mro__, name)[1]
        if type(member) is property and is_followed(member.fset):
            calls.call(run, member.fset, [owner, value], {})
        elif value is ABSENT or call_special(run, owner, "__setattr__", name, value) is ABSENT:
            if hasattr(type(member), "__set__") and type(member) is not types.MemberDescriptorType:
                return effects.advance(run)  # compiled code keeps it
            store(run, owner, name, value)
    elif type(owner) is Traced:
        items.set_item(run, owner, ..., value if name == "data" else run.unknown(f"it assigns to an array's `{name}`"))
    elif is_a(owner, Handle):
        setattr(owner, name, None)  # which it notes, and does not do
    elif is_a(owner, types.ModuleType):
        heap.assign(run, heap.holder_ref(run, vars(owner)), Key(name), value)
    elif is_a(owner, type | types.FunctionType) and not is_library(module_of(owner)):
        store(run, heap.holder_ref(run, owner), name, value)
    else:
        effects.spoil_attributes(run, [name], run.because(f"it assigns to `{name}` of an object that is not known"))
        effects.advance(run)
    return None


def store(run: Run, ref: Ref, name: str, value: Any) -> None:
    """Past any property or `__setattr__`."""
    if is_a(value, Unknown) and value.example is ABSENT and ref.slot:  # it will be like what is there now
        value.example = getattr(ref.real, name, ABSENT) if name in getattr(ref.real, "__dict__", ()) else ABSENT
    run.note_name(value, name)
    heap.assign(run, ref, name, value)
