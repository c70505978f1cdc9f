"""The methods of lists, dictionaries and sets."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

from rewardkg.importing.interpreter import calls, effects, heap, items, operators
from rewardkg.importing.interpreter.branches import lose
from rewardkg.importing.interpreter.journal import WHOLE
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Unknown, is_a, loss_of, may_be_absent
from rewardkg.importing.slots import ABSENT

_BY_POSITION = ("pop", "popleft", "insert", "reverse", "rotate", "appendleft", "clear")


def call_method(run: Run, owner: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    if loss := loss_of(owner):
        return run.unknown("", loss, args)
    if name in effects.MUTATORS:
        items.before_change(run, owner)
    try:
        if name == "copy":
            return run.journal.new(copy.copy(owner))
        if name in ("_replace", "_asdict"):
            return getattr(owner, name)(**options)
        if is_a(owner, dict):
            return _of_a_dictionary(run, owner, name, args, options)
        return _of_a_sequence(run, owner, name, args, options)
    except (operators.Varies, LookupError, TypeError, ValueError):
        result = run.unknown(f"it calls `{name}` on a {type(owner).__name__} that depends on the data", owner, args)
        if name in effects.MUTATORS:
            lose(run, owner, result.cause)
        return result


def entries_of(run: Run, mapping: Any) -> list[tuple[Any, Any]]:
    """List the entries of a dictionary or of pairs. A value may be absent. Raises Varies."""
    if is_a(mapping, dict) and not loss_of(mapping):
        return list(mapping.items())
    found = items.iterate(run, mapping)
    if is_a(found, Unknown) or any(map(may_be_absent, found)):
        raise operators.Varies
    if hasattr(getattr(mapping, "cls", mapping), "keys"):
        return [(key, items.get_item(run, mapping, key)) for key in found]
    pairs = [items.listed(run, pair, 2) for pair in found]
    if any(is_a(pair, Unknown) for pair in pairs):
        raise operators.Varies
    return [(operators.concrete(run, key), value) for key, value in pairs]


def _of_a_dictionary(run: Run, owner: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    if name in ("keys", "values", "items"):
        place: Any = {"keys": 0, "values": 1, "items": slice(None)}[name]
        return [items.if_present(run, value, lambda it, key=key: (key, it)[place]) for key, value in owner.items()]  # type: ignore[misc]
    if name in ("get", "pop", "setdefault"):
        default = args[1] if len(args) > 1 else None
        value = items.or_else(run, items.look_up(run, dict(owner), args[0]), default)
        if name != "get":
            items.set_item(run, owner, args[0], ABSENT if name == "pop" else value)
        return value
    if name == "update":
        for key, value in [*(entry for one in args for entry in entries_of(run, one)), *options.items()]:
            items.if_present(run, value, lambda it, key=key: items.set_item(run, owner, key, it))  # type: ignore[misc]
        return None
    if name == "clear":
        for key in list(owner):
            run.write(owner, key, ABSENT)
        return None
    raise operators.Varies


def _of_a_sequence(run: Run, owner: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    is_bounded = is_a(owner, deque) and owner.maxlen is not None
    if name in ("append", "extend"):
        added = args if name == "append" else items.iterate(run, args[0])
        if is_a(added, Unknown) or (is_bounded and any(map(may_be_absent, [*owner, *added]))):
            raise operators.Varies
        return run.write(owner, WHOLE, [*owner, *added])
    if name == "count":
        matches = [items.if_present(run, one, lambda it: operators.compare(run, "eq", it, args[0])) for one in owner]
        return calls.call(run, sum, [matches], {})
    if name in _BY_POSITION and not is_a(owner, set) and not any(map(may_be_absent, owner)):
        fixed = [
            one if name == "appendleft" or place else operators.concrete(run, one) for place, one in enumerate(args)
        ]
        result = getattr(changed := copy.copy(owner), name)(*fixed)
        run.write(owner, WHOLE, list(changed))
        return result
    changed = operators.concrete(run, owner)
    result = getattr(changed, name)(*operators.concrete(run, args), **operators.concrete(run, options))
    if name in effects.MUTATORS:
        run.write(owner, WHOLE, [heap.adopt(run, None, one) for one in changed])
    return heap.adopt(run, None, result)
