"""Stand-ins for arrays and numbers. Each does the real operation, and notes what that means."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rewardkg.importing.formulas import LEAF, Formula, Untraceable
from rewardkg.importing.tracing import movement
from rewardkg.importing.tracing.arrays import as_numpy, copied, is_array, is_tensor, shares_memory
from rewardkg.importing.tracing.batch_axis import Meaning, Operand
from rewardkg.importing.tracing.operations import ELEMENTWISE, HANDLERS, Handler, Step
from rewardkg.importing.tracing.recording import ACTIVE, Recording, place, traced_frame

# These say nothing of the data.
_FACTS = ("shape", "ndim", "size", "dim", "numel", "dtype", "device", "is_cuda", "requires_grad", "is_floating_point")
_OPTION_NAMES = {"axis": "dim", "keepdims": "keepdim", "ord": "p", "a_min": "min", "a_max": "max", "correction": "ddof"}
_RANDOM = ("rand_like", "randn_like", "normal", "uniform", "bernoulli", "multinomial", "dropout")


class Symbol:
    """`cause` says why it has no formula, though it depends on the data."""

    value: Any
    meaning = Meaning()
    cause: str | None = None
    __array_priority__ = 1000

    @property
    def varies(self) -> bool:
        return self.cause is not None or (self.meaning.formula is not None and self.meaning.formula.varies)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return operate(name, getattr(ufunc, method), args, options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return operate(function.__name__, function, args, options)


class TracedNumber(Symbol, float):
    """A parameter. It is a real float, so any library takes it."""

    def __new__(cls, value: float, formula: Formula | None) -> TracedNumber:
        number = float.__new__(cls, value)
        number.value, number.meaning = value, Meaning(formula)
        return number


class Traced(Symbol):
    """An array. Its `value` is never written to: an operation in place gives it a new one."""

    def __init__(self, value: Any, meaning: Meaning | None = None, cause: str | None = None) -> None:
        self.value, self.meaning, self.cause = value, meaning or Meaning(), cause
        self._base: tuple[Traced, Any] | None = None  # for a view: of what, and by which index if by one
        self._views: list[tuple[Traced, Callable[[], Any]]] = []
        self._masked: tuple[Traced, Traced] | None = None  # for `x[mask]`: x and the mask

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        name = function.__name__
        if name == "__setitem__":
            return _recording().spoil("it writes into an array that was not made from its inputs")
        return operate(name.strip("_") if name.startswith("__") else name, function, args, options or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        if name in _FACTS:
            return found
        if not callable(found):
            return operate("detach" if name == "data" else name, operator.attrgetter(name), (self,), {})
        if name == "where":
            return lambda condition, other: operate(name, lambda c, x, y: x.where(c, y), (condition, self, other), {})
        if name == "copy_":
            return lambda new, **_: self._assigned(new)
        if name == "zero_" or (name == "fill" and not is_tensor(self.value)):
            return lambda new=0: self._assigned(new)

        def method(x: Any, *args: Any, **options: Any) -> Any:
            return getattr(x, name)(*args, **options)

        return lambda *args, **options: operate(name, method, (self, *args), options)

    def __getitem__(self, key: Any) -> Any:
        result = operate("getitem", operator.getitem, (self, key), {})
        if isinstance(key, Traced) and key.varies and as_numpy(key.value).dtype == bool:
            result._masked = self._snapshot(), key._snapshot()
        return result

    def __setitem__(self, key: Any, new: Any) -> None:
        def assign(x: Any, at: Any, value: Any) -> Any:
            result = copied(x)
            result[at] = value
            return result

        whole = operate("setitem", assign, (self, key, new), {})
        if (
            isinstance(new, Traced)
            and new._masked
            and isinstance(key, Traced)
            and new._masked[1].meaning == key.meaning
        ):
            arguments = key, new._masked[0], self
            whole = operate("where", lambda *_: whole.value, arguments, {}, movement.where_masked)
        self._overwrite(whole)

    def _assigned(self, new: Any) -> Traced:
        self[...] = new
        return self

    def _snapshot(self) -> Traced:
        return Traced(self.value, self.meaning, self.cause)

    def _become(self, other: Traced) -> None:
        self.value, self.meaning, self.cause, self._masked = other.value, other.meaning, other.cause, other._masked

    def _overwrite(self, new: Traced) -> None:
        """A change shows in what this is a view of, and in every view of that."""
        if self._base is None:
            self._become(new)
            self._refresh_views()
            return
        base, key = self._base
        if key is NotImplemented:
            _recording().spoil("it changes an array through a reshaped view of it")
            self._become(new)
        else:
            base[key] = new

    def _refresh_views(self) -> None:
        for view, look_again in list(self._views):
            view._become(look_again())
            view._refresh_views()

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return _recording().decide(bool(self.value)) if self.varies else bool(self.value)

    def __float__(self) -> float:
        return float(self._escaped("float"))

    def __int__(self) -> int:
        return int(self._escaped("int"))

    def __index__(self) -> int:
        operator.index(self.value)
        return int(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(as_numpy(self._escaped("a library that cannot be traced")), dtype)

    def __format__(self, form: str) -> str:
        return format(self.value, form)

    def __repr__(self) -> str:
        return repr(self.value)

    def __hash__(self) -> int:
        return id(self)

    def _escaped(self, through: str) -> Any:
        """The real value. Other runs distort it, to see which terms it reaches."""
        recording = _recording()
        if not self.varies:
            return self.value
        escape = f"its data passes through {through}{place()}"
        recording.escapes[escape] = None
        if recording.distortion is None or recording.distortion.escape != escape:
            return self.value
        with recording.paused():
            return recording.distortion.change(self.value)


def _define(kind: type, name: str, reflected: bool = True) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(kind, f"__{name}__", lambda *args: operate(name, function, args, {}))
    if reflected:
        setattr(kind, f"__r{name}__", lambda right, left: operate(name, function, (left, right), {}))
    if reflected and kind is Traced:
        in_place = getattr(operator, f"__i{name}__")
        setattr(kind, f"__i{name}__", lambda *args: operate(f"{name}_", in_place, args, {}))


for _kind in (Traced, TracedNumber):
    for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        _define(_kind, _name)
    for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
        _define(_kind, _name, reflected=False)
for _name in ("and", "or", "xor", "matmul"):
    _define(Traced, _name)
_define(Traced, "invert", reflected=False)


def _recording() -> Recording:
    recording = ACTIVE.get()
    if recording is None:
        raise RuntimeError("an array that rewardkg made for tracing was kept, and is used afterwards")
    return recording


def mapped(change: Callable[[Symbol], Any], value: Any) -> Any:
    """With each stand-in changed, also within lists, tuples and mappings."""
    if isinstance(value, Symbol):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    if type(value) is dict:
        return {key: mapped(change, item) for key, item in value.items()}
    return value


def symbols_in(value: Any) -> list[Symbol]:
    found: list[Symbol] = []
    mapped(found.append, value)
    return found


def real(value: Any) -> Any:
    return mapped(lambda symbol: symbol.value, value)


def operate(name: str, function: Any, args: Any, options: dict[str, Any], handler: Handler | None = None) -> Any:
    """Call the function on the real values, and give stand-ins for what it returns."""
    recording = _recording()
    options = dict(options)
    target = options.pop("out", None)
    target = target[0] if isinstance(target, tuple) else target
    args = tuple(args)
    if name.endswith("_"):
        target, name = args[0], name[:-1]
        function = functools.partial(_on_a_copy, function)
    _note_variables(recording)
    result = _derived(recording, name, function, args, options, handler)

    if isinstance(target, Traced):
        target._overwrite(result)
        return target
    if target is not None:
        recording.spoil("it writes into an array that was not made from its inputs")
    if args and isinstance(args[0], Traced) and not handler:
        if isinstance(result, Traced) and result.value is args[0].value:
            return args[0]
        _link_views(result, name, args, lambda: _derived(recording, name, function, args, options, None))
    return result


def _on_a_copy(function: Any, first: Any, *args: Any, **options: Any) -> Any:
    return function(copied(first), *args, **options)


def _link_views(result: Any, name: str, args: tuple[Any, ...], again: Callable[[], Any]) -> None:
    base = args[0]
    for number, view in enumerate(result if isinstance(result, tuple | list) else [result]):
        if isinstance(view, Traced) and shares_memory(view.value, base.value):
            view._base = base, args[1] if name == "getitem" else NotImplemented
            base._views.append((view, again if view is result else functools.partial(_one_of, again, number)))


def _one_of(results: Callable[[], Any], number: int) -> Any:
    return results()[number]


def _derived(recording: Recording, name: str, function: Any, args: Any, options: Any, handler: Handler | None) -> Any:
    symbols = symbols_in((args, options))
    with recording.paused():
        result = function(*real(args), **real(options))
    outputs = list(result) if isinstance(result, tuple | list) and result else [result]
    varies = any(symbol.varies for symbol in symbols)
    if name in _FACTS or not all(is_array(one) or type(one) is float for one in outputs):
        return _escaping(name, function, args, options) if varies and name not in _FACTS else result
    if varies and not is_array(outputs[0]):
        return _escaping(name, function, args, options)

    def again(first: Any) -> Any:
        return function(first, *real(args[1:]), **real(options))

    meanings = [Meaning()] * len(outputs)
    cause = next((symbol.cause for symbol in symbols if symbol.cause), None)
    if name in _RANDOM:
        cause = f"it draws random numbers{place()}"
    elif not cause and any(symbol.meaning.formula for symbol in symbols):
        try:
            with recording.paused():
                found = _meaning(Step(name, recording.batch, result, again), args, options, handler)
            meanings = found if isinstance(found, list) else [found]
        except Untraceable as fault:
            cause = f"{fault}{place()}" if varies else None  # of parameters alone, it is just a number
    made = [_stand_in(one, meaning, cause) for one, meaning in zip(outputs, meanings, strict=True)]
    if name in ELEMENTWISE and isinstance(made[0], Traced):
        made[0]._masked = _under_mask(recording, name, function, args, options)
    return type(result)(made) if isinstance(result, tuple | list) else made[0]


def _stand_in(value: Any, meaning: Meaning, cause: str | None) -> Symbol:
    return Traced(value, meaning, cause) if is_array(value) else TracedNumber(value, meaning.formula)


def _escaping(name: str, function: Any, args: Any, options: Any) -> Any:
    def escaped(symbol: Symbol) -> Any:
        return symbol._escaped(f"`{name}`") if isinstance(symbol, Traced) else symbol.value

    return function(*mapped(escaped, args), **mapped(escaped, options))


def _meaning(step: Step, args: Any, options: dict[str, Any], handler: Handler | None) -> Meaning | list[Meaning]:
    handler = handler or HANDLERS.get(step.name)
    if handler is None:
        raise Untraceable(f"`{step.name}` has no counterpart in a spec")
    given = {_OPTION_NAMES.get(key, key): one for key, one in options.items() if one is not None and key != "dtype"}
    args, given = mapped(lambda symbol: Operand(symbol.value, *symbol.meaning), (args, given))
    try:
        inspect.signature(handler).bind(step, *args, **given)
    except TypeError:
        raise Untraceable(f"`{step.name}` is given options that a spec has no form for") from None
    return handler(step, *args, **given)


def _under_mask(recording: Recording, name: str, function: Any, args: Any, options: Any) -> Any:
    """`x[mask] * 2` is `(x * 2)[mask]`, which `y[mask] = ...` can then take."""
    arrays = [one for one in (*args, *options.values()) if np.shape(real(one))]
    pairs = [one._masked for one in arrays if isinstance(one, Traced) and one._masked]
    if not pairs or len(pairs) < len(arrays) or len({mask.meaning for _, mask in pairs}) > 1:
        return None

    def whole(symbol: Symbol) -> Symbol:
        if not isinstance(symbol, Traced) or not symbol._masked:
            return symbol
        source = symbol._masked[0]
        return Traced(copied(source.value), source.meaning, source.cause)

    return _derived(recording, name, function, mapped(whole, args), mapped(whole, options), None), pairs[0][1]


def _note_variables(recording: Recording) -> None:
    frame = traced_frame()
    variables = dict(frame.f_locals) if frame else {}
    if type(owner := variables.get("self")).__dictoffset__:
        variables |= {f"new_{name.strip('_')}": value for name, value in vars(owner).items()}
    for name, value in variables.items():
        if type(value) is Traced and (formula := value.meaning.formula) and formula.operator != LEAF:
            recording.variables.setdefault(formula, name)
