"""A function with no source, as one typed at a prompt, is run by Python itself on proxies that ask the interpreter.

Each question about the data starts the function again, once for each answer.
"""

from __future__ import annotations

import builtins
import dis
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from rewardkg.importing import formulas, logic
from rewardkg.importing.interpreter import attributes, calls, expressions, items, operators, statements
from rewardkg.importing.interpreter.branches import Test, branch, narrow
from rewardkg.importing.interpreter.run import Raised, Run, Unfollowable
from rewardkg.importing.interpreter.source_code import BINARY, inner_code
from rewardkg.importing.interpreter.values import Choice, Frame, Indexed, Once, Scope, Super, Unknown, is_a
from rewardkg.importing.slots import ABSENT

MARK = "__followed_by_proxies__"  # among the globals of such a function, and of those that it defines
_MOST_RUNS = 128
_PLAIN = (type(None), type(...), bool, int, float, str, bytes, range)
_UNSAFE = {"STORE_GLOBAL": "assigns to a global", "CHECK_EXC_MATCH": "catches an exception", "IMPORT_NAME": "imports"}
_UNSAFE |= {"PUSH_EXC_INFO": "catches an exception", "LOAD_BUILD_CLASS": "defines a class"}


class _Question(BaseException):
    """No `except Exception` of the function's can swallow it."""


class _Refusal(BaseException):
    pass


class _Session:
    """One run of the function."""

    def __init__(self, run: Run, answers: list[bool], tests_identity: bool) -> None:
        self.run, self._answers, self._tests_identity = run, iter(answers), tests_identity
        self._proxies: dict[int, Proxy] = {}

    def decide(self, test: Test) -> bool:
        if isinstance(test, bool):
            return test
        # An unknown is a new one on each run, so only its place in the order says which question it is.
        answer = next(self._answers, None) if test.cause else logic.decided(test, self.run.facts)
        if answer is None:
            raise _Question(test)
        return answer

    def out(self, value: Any) -> Any:
        """What the function gets."""
        value = narrow(value, {})
        while type(value) is Choice:
            value = value.then if self.decide(value.test) else value.otherwise
        if type(value) in _PLAIN or value is ABSENT:
            return value
        if type(value) is tuple:
            return tuple(map(self.out, value))
        if is_a(value, Unknown) and self._tests_identity:
            raise _Refusal(value.cause)
        return self._proxies.setdefault(id(value), Proxy(self, value))

    def back(self, value: Any) -> Any:
        """What the interpreter gets."""
        if type(value) is Proxy:
            return _held(value)[1]
        if type(value) is slice:
            return slice(*map(self.back, (value.start, value.stop, value.step)))
        if type(value) is dict:
            return self.run.journal.new({self.back(key): self.back(item) for key, item in value.items()})
        if type(value) in (list, tuple, set):
            return self.run.journal.new(type(value)(map(self.back, value)))
        if isinstance(value, types.GeneratorType | type({}.values()) | type({}.items()) | type({}.keys())):
            return self.run.journal.new(Once(map(self.back, value)))
        return value

    def _note_names(self) -> None:
        """Its variables can be seen only while it runs."""
        frame: Any = sys._getframe()
        while frame and MARK not in frame.f_globals:
            frame = frame.f_back
        for name, value in frame.f_locals.items() if frame else ():
            if type(value) is Proxy:
                self.run.note_name(_held(value)[1], name)

    def do(self, work: Callable[..., Any], *args: Any) -> Any:
        self._note_names()
        given = list(map(self.back, args))
        sizes = [(one, list(one)) for one in _containers(args, given)]
        result = work(self.run, *given)
        if any(list(one) != before for one, before in sizes):
            raise _Refusal(self.run.because("it has a list of its own changed by another function"))
        return self.out(result)


def _containers(originals: Any, copies: Any) -> list[Any]:
    found = []
    for original, copy in zip(originals, copies, strict=True):
        if type(original) is tuple:
            found += _containers(original, copy)
        elif type(original) in (list, dict, set):
            found.append(copy)
    return found


class Proxy:
    __slots__ = ("_held",)

    def __init__(self, session: _Session, value: Any) -> None:
        object.__setattr__(self, "_held", (session, value))

    def __getattribute__(self, name: str) -> Any:
        return _held(self)[0].do(attributes.get_attribute, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _held(self)[0].do(attributes.set_attribute, self, name, _kept(self, value))

    def __getitem__(self, key: Any) -> Any:
        session, value = _held(self)
        return (
            session.do(lambda _, at: value.work(at), key)
            if type(value) is Indexed
            else session.do(items.get_item, self, key)
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        _held(self)[0].do(items.set_item, self, key, _kept(self, value))

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return _held(self)[0].do(
            lambda run, it, given, named: calls.call(run, it, list(given), named), self, args, options
        )

    def __bool__(self) -> bool:
        session, value = _held(self)
        return session.decide(operators.truth(session.run, value))

    def __iter__(self) -> Any:
        session, value = _held(self)
        if is_a(found := items.iterate(session.run, value), Unknown):
            raise _Refusal(found.cause)
        return (one for one in map(session.out, found) if one is not ABSENT)

    def __contains__(self, item: Any) -> Any:
        return _held(self)[0].do(operators.contains, self, item)

    def __index__(self) -> Any:
        return _constant(self)

    def __hash__(self) -> int:
        return hash(_constant(self))

    def __format__(self, form: str) -> str:
        if operators.depends_on_data(_held(self)[1]):
            return "?"  # no key is spelt so, so nothing can come of it but a message
        return format(_constant(self), form)


def _held(proxy: Proxy) -> tuple[_Session, Any]:
    return object.__getattribute__(proxy, "_held")  # type: ignore[no-any-return]


def _kept(owner: Proxy, value: Any) -> Any:
    """The function may go on to change a list that it stores, and nothing would tell us."""
    if type(value) in (list, dict, set) and not value:
        return Unknown(_held(owner)[0].run.because("it stores a list in a function whose source cannot be read"))
    return value


def _constant(proxy: Proxy) -> Any:
    session, value = _held(proxy)
    try:
        return operators.concrete(session.run, value)
    except operators.Varies:
        raise _Refusal(session.run.because("it uses the data as an index or a key")) from None


def _define(special: str, work: Callable[..., Any]) -> None:
    setattr(Proxy, f"__{special}__", lambda *args: _held(args[0])[0].do(work, *args))


for _name in BINARY.values():
    _define(_name, lambda run, a, b, name=_name: operators.binary(run, name, a, b))
    _define(f"r{_name}", lambda run, b, a, name=_name: operators.binary(run, name, a, b))
    _define(f"i{_name}", lambda run, a, b, name=_name: operators.binary(run, name, a, b, in_place=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define(_name, lambda run, a, b, name=_name: operators.compare(run, name, a, b))
for _name in ("neg", "pos", "invert"):
    _define(_name, lambda run, a, name=_name: operators.unary(run, name, a))


def run_function(run: Run, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    code = function.__code__
    steps = [one for part in inner_code(code) for one in dis.get_instructions(part)]
    run.file, run.line = code.co_filename, code.co_firstlineno
    for step in steps:
        is_outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if problem := _UNSAFE.get(step.opname, is_outer and "assigns to a variable around it"):
            raise Unfollowable(run.because(f"`{function.__name__}` {problem}, and its source cannot be read"))
    tests_identity = any(step.opname == "IS_OP" or step.opname.endswith("_NONE") for step in steps)
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    runs = iter(range(_MOST_RUNS))

    def attempt(answers: list[bool]) -> Any:
        if next(runs, None) is None:
            raise Unfollowable(run.because(f"`{function.__name__}` has many branches, and its source cannot be read"))
        mark = run.journal.mark()
        try:
            return _once(_Session(run, answers, tests_identity), function, read, args, options)
        except _Question as question:
            run.journal.undo(mark)
            test = question.args[0]
        sides = [functools.partial(attempt, [*answers, answer] if test.cause else answers) for answer in (True, False)]
        return branch(run, formulas.unknown(test.cause) if test.cause else test, *sides)

    try:
        return attempt([])
    except _Refusal as refusal:
        raise Unfollowable(str(refusal)) from None


def _once(session: _Session, function: Any, read: set[str], args: list[Any], options: dict[str, Any]) -> Any:
    run, code = session.run, function.__code__
    frame = Frame(function, function.__name__, Scope(), frozenset())
    scope = {name: session.out(expressions.load(run, frame, name)) for name in read} | {MARK: session}
    scope |= {
        name: one
        for name in read
        if isinstance(one := getattr(builtins, name, None), type) and issubclass(one, Exception)
    }
    if "__class__" in code.co_freevars:
        scope["super"] = lambda *_: session.out(Super(expressions.load(run, frame, "__class__"), args[0]))
    cells = tuple(types.CellType(session.out(expressions.load(run, frame, name))) for name in code.co_freevars)
    defaults = {name: session.out(value) for name, value in statements.defaults_of(run, function).items()}
    twin = types.FunctionType(
        code, scope, function.__name__, tuple(defaults.values())[: len(function.__defaults__ or ())], cells
    )
    twin.__kwdefaults__ = defaults
    return call_back(run, twin, args, options)


def call_back(run: Run, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    """A function that takes proxies."""
    session = function.__globals__[MARK]
    try:
        return session.back(
            function(*map(session.out, args), **{key: session.out(one) for key, one in options.items()})
        )
    except (Raised, Unfollowable):
        raise
    except Exception as fault:  # the function may raise anything
        if _is_deliberate(fault) and not run.catching:
            raise Raised from None
        raise _Refusal(
            run.because(f"with no source to read, `{function.__name__}` raised {type(fault).__name__}")
        ) from None


def _is_deliberate(fault: Exception) -> bool:
    """Whether it came from a `raise` or an `assert` of the function's, so that no reward is given on that path."""
    step = fault.__traceback__
    while step is not None and step.tb_next is not None:
        step = step.tb_next
    if step is None or MARK not in step.tb_frame.f_globals:
        return False
    return dis.opname[step.tb_frame.f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
