"""A function's syntax tree, and whose code it is."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

Function = ast.FunctionDef | ast.Lambda
BINARY = {  # each operator's name in the `operator` module
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}
# Libraries that are called, or not, but never followed. These change nothing that they are given.
PURE_LIBRARIES = (
    *("numpy", "torch", "jax", "jaxlib", "scipy", "pandas", "shapely", "sklearn", "networkx", "casadi", "cv2"),
    *("gymnasium.spaces", "gymnasium.logger", "gymnasium.utils", "ml_collections", "omegaconf", "flax"),
)
_OTHER_LIBRARIES = (
    "_pytest",
    "pydantic",
    "rich",
    "tqdm",
    "mujoco",
    "Box2D",
    "pybullet",
    "pymunk",
    "pygame",
    "matplotlib",
    "warp",
    "loguru",
    "wandb",
    "PIL",
)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def module_of(thing: Any) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, types.FunctionType):
        return str(thing.__globals__.get("__name__"))
    owner = getattr(thing, "__self__", None) or getattr(thing, "__objclass__", None)
    own = getattr(thing, "__module__", None) or (owner is not None and module_of(owner))
    return own if isinstance(own, str) else type(thing).__module__


def is_under(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == one or module.startswith(f"{one}.") for one in packages)


@functools.cache
def is_library(module: str) -> bool:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:  # unless the user has a file of that name
        file = getattr(sys.modules.get(top), "__file__", None)
        return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return is_under(module, (*PURE_LIBRARIES, *_OTHER_LIBRARIES))


def is_followed(thing: Any) -> bool:
    """Whether it is a function, or a class, of the user's or of a package such as a simulator."""
    return (type(thing) is types.FunctionType and not is_library(module_of(thing))) or (
        isinstance(thing, type) and not is_library(thing.__module__)
    )


def inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Itself, and the functions and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from inner_code(constant)


def tree_of(function: types.FunctionType) -> Function | None:
    """None if it has no source, or if its file has been edited since it was imported."""
    code = function.__code__
    return _tree(code, "".join(linecache.getlines(code.co_filename, function.__globals__)))


@functools.lru_cache(maxsize=4096)
def _tree(code: types.CodeType, text: str) -> Function | None:
    nodes, compiled = _parsed(text)
    if not _is_among(code, compiled.get((code.co_name, code.co_firstlineno), [])):
        return None
    places = [place for place in code.co_positions() if None not in place and place[2:] != (0, 0)]
    found = nodes.get((code.co_name, code.co_firstlineno), [])
    if len(found) > 1:  # lambdas on one line
        return next((one for one in found[::-1] if isinstance(one.body, ast.expr) and _holds(one.body, places)), None)
    return found[0] if found else None


def is_as_written(code: types.CodeType, text: str) -> bool:
    """Whether a file still has this code, on whichever line."""
    return any(_is_among(code, again) for (name, _), again in _parsed(text)[1].items() if name == code.co_name)


def _is_among(code: types.CodeType, others: list[types.CodeType]) -> bool:
    return code in others or _gist(code) in map(_gist, others)


def _holds(node: ast.expr, places: list[Any]) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return any((place[0], place[2]) == start and (place[1], place[3]) == end for place in places)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> tuple[dict[Any, list[Function]], dict[Any, list[types.CodeType]]]:
    nodes: dict[Any, list[Function]] = {}
    compiled: dict[Any, list[types.CodeType]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
            whole = compile(module, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return nodes, compiled
    for code in inner_code(whole):
        compiled.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            nodes.setdefault((node.name, min([node.lineno, *(one.lineno for one in node.decorator_list)])), []).append(
                node
            )
    return nodes, compiled


def _gist(code: types.CodeType) -> list[Any]:
    """Its names, numbers and operators, which do not depend on how its module was compiled."""
    return [
        (one.opname.replace("METHOD", "ATTR"), repr(one.argval) if one.opcode not in dis.hasjrel else "")
        for part in inner_code(code)
        for one in dis.get_instructions(part)
        if one.opname not in ("PUSH_NULL", "EXTENDED_ARG", "KW_NAMES") and not isinstance(one.argval, types.CodeType)
    ]


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """List the nodes of a function's own scope."""
    pending = list(ast.iter_child_nodes(root))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending += [one for one in ast.iter_child_nodes(node) if one is not getattr(node, "target", None)]
            pending += [node.target] if hasattr(node, "target") and not isinstance(node, ast.comprehension) else []


@functools.lru_cache(maxsize=4096)
def variables_of(function: Function) -> tuple[frozenset[str], frozenset[str], bool]:
    """Give a function's local variables, those of them that nothing reads, and whether it is a generator."""
    nodes = list(own_nodes(function))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names |= {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    names -= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
    return frozenset(names), frozenset(names - read), is_generator
