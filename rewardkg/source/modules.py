"""A Python file as named definitions, each with a hash that comments and layout do not change."""

from __future__ import annotations

import ast
import base64
import functools
import hashlib
import importlib.util
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

MAIN = "__main__"  # the definition that `if __name__ == "__main__":` is
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_MAY_HOLD_NOISE = ("body", "orelse", "finalbody", "keywords")
_NO_MEANING = ("annotation", "returns", "type_comment", "kind", "ctx", "type_params")
# A task's registration also names its trainer's settings, and the environment to watch a policy in.
_OF_THE_TRAINER = ("rl_cfg", "play_env_cfg", "runner_cls")


def short_hash(text: str, length: int = 8) -> str:
    return base64.b32encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode()[:length].lower()


@dataclass
class Definition:
    """Every statement at the top of a module that sets one name; or a method, as `Class.name`."""

    name: str
    statements: list[ast.stmt] = field(default_factory=list)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """List the nodes in an order that depends only on the code, so that a position in it outlasts a change of
        layout.
        """
        found: list[ast.AST] = []
        pending: list[ast.AST] = list(self.statements[::-1])
        while pending:
            found.append(node := pending.pop())
            pending += children(node)[::-1]
        return found

    @functools.cached_property
    def hash(self) -> str:
        return short_hash("\n".join(_taken_apart(node)[0] for node in self.nodes))

    def holds(self, line: int) -> bool:
        return any(_first_line(one) <= line <= (one.end_lineno or 0) for one in self.statements)


def _first_line(statement: ast.stmt) -> int:
    return min(one.lineno for one in [statement, *getattr(statement, "decorator_list", ())])


def _has_meaning(node: Any) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
            return False
        case ast.keyword(name):
            return name not in _OF_THE_TRAINER
    return True


def children(node: ast.AST) -> list[ast.AST]:
    """List a node's children, but for docstrings, annotations and prints."""
    return _taken_apart(node)[1]


def _taken_apart(node: Any) -> tuple[str, list[ast.AST]]:
    """All that it says but for its children, as text, and those. Empty fields differ between versions of Python."""
    if (known := node.__dict__.get("taken_apart")) is not None:  # every check walks these several times
        return known  # type: ignore[no-any-return]
    outline, inner = type(node).__name__, list[ast.AST]()
    for name in node._fields:
        value = None if name in _NO_MEANING else getattr(node, name, None)
        if type(value) is list:
            items = list(filter(_has_meaning, value)) if name in _MAY_HOLD_NOISE else value
            if type(node) is ast.JoinedStr:  # some releases of Python 3.12 add empty text
                items = [one for one in items if getattr(one, "value", None) != ""]
            inner += (one for one in items if isinstance(one, ast.AST))
            outline += f" {name}={[isinstance(one, ast.AST) or one for one in items]}" if items else ""
        elif isinstance(value, ast.AST):
            inner.append(value)
            outline += f" {name}"
        elif value is not None:
            outline += f" {name}={value!r}"
    node.taken_apart = outline, inner
    return outline, inner


class Import(NamedTuple):
    level: int  # the dots before the module
    path: tuple[str, ...]  # the module, and then the name that is taken from it, if any


def imports_of(statement: ast.AST) -> Iterator[tuple[str, Import]]:
    """List a statement's imports, by the name that each is given, which is `*` for all of a module's."""
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            path = tuple(alias.name.split("."))
            yield (alias.asname, Import(0, path)) if alias.asname else (path[0], Import(0, path[:1]))
    elif isinstance(statement, ast.ImportFrom):
        module = tuple(statement.module.split(".")) if statement.module else ()
        for alias in statement.names:
            path = module if alias.name == "*" else (*module, alias.name)
            yield alias.asname or alias.name, Import(statement.level, path)


class Module:
    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._statements = list(filter(_has_meaning, ast.parse(text).body))
        self.lines = text.split("\n")
        self.definitions: dict[str, Definition] = {}
        self.methods: dict[str, list[str]] = {}  # by class
        self.imports: dict[str, list[Import]] = {}
        for statement in self._statements:
            self._take_in(statement)

    def _add(self, name: str, statement: ast.stmt) -> None:
        self.definitions.setdefault(name, Definition(name)).statements.append(statement)

    def _take_in(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            return self._add(MAIN, statement)
        if isinstance(statement, ast.ClassDef):
            for method in (one for one in statement.body if isinstance(one, _Function)):
                self.methods.setdefault(statement.name, []).append(method.name)
                self._add(f"{statement.name}.{method.name}", method)
            statement.body = [
                one for one in statement.body if not isinstance(one, _Function) and "metadata" not in self._set_by(one)
            ]
        for name in dict.fromkeys(self._set_by(statement)):
            self._add(name, statement)
        for node in _outside_functions(statement):
            for name, origin in imports_of(node):
                self.imports.setdefault(name, []).append(origin)
        return None

    def _set_by(self, statement: ast.stmt) -> Iterator[str]:
        """The names that it binds, and those whose values it may change."""
        for node in _outside_functions(statement):
            match node:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    yield name
                case ast.Name() | ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                    yield from _owner(node)
                case ast.Expr(ast.Call(function, arguments)):
                    yield from _owner(function) if isinstance(function, ast.Attribute) else ()
                    yield from (one.id for one in arguments if isinstance(one, ast.Name) and self._is_data(one.id))

    def _is_data(self, name: str) -> bool:
        known = self.definitions.get(name)
        return known is not None and not isinstance(known.statements[0], _Function | ast.ClassDef)

    def registration(self, task: str) -> Definition | None:
        """The statements that name a task's id; or else, as it may be put together, all that register something."""
        calls = [one for one in self._statements if not isinstance(one, ast.ClassDef)]
        nodes = {one: Definition("", [one]).nodes for one in calls}
        naming = [one for one in calls if any(getattr(node, "value", None) == task for node in nodes[one])]
        registering = [
            one
            for one in calls
            if any(isinstance(node, ast.Call) and "register" in _called(node) for node in nodes[one])
        ]
        both = [one for one in naming if one in registering]
        return Definition(task, both or registering) if registering else None

    def definition_at(self, line: int) -> Definition | None:
        """A method rather than its class."""
        holding = [one for one in self.definitions.values() if one.holds(line)]
        return max(holding, key=lambda one: "." in one.name, default=None)


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _owner(node: ast.AST) -> list[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, _Function | ast.ClassDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def read_module(file: Path) -> Module:
    """Raises OSError, or for a file that is no Python, SyntaxError or ValueError."""
    if not file.is_file():  # a pipe would never end
        raise FileNotFoundError(file)
    return _parsed(file.read_bytes())


@functools.lru_cache(maxsize=256)
def _parsed(source: bytes) -> Module:
    return Module(importlib.util.decode_source(source))
