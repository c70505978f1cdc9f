"""All of a project's code that some definitions may run or read, found by following names."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rewardkg.source.modules import MAIN, Definition, Import, Module, children, imports_of, read_module, short_hash

# Among a file's hashes, beside its definitions': of the names that it takes from libraries, of a settings file, and of
# the very bytes, which spares parsing a file that nobody has touched.
IMPORTS, CONTENT, BYTES = "(imports)", "(content)", "(bytes)"
_OURS = Path(__file__).parents[1]
_FRAMEWORKS = ("gymnasium", "isaaclab", "mjlab")
_SETTINGS_FILE = re.compile(r"[\w./-]{1,200}(?<!\.reward)(?<!\.env)\.(ya?ml|json|toml)")
# Methods that Python, a trainer or a base class calls, although no line of the project does.
_HOOK = re.compile(
    r"__(?!repr|str|del)\w+__|step\w*|\w+_step|reset\w*|reward|action|observation|compute\w*|check_termination"
    r"|build|command|do_simulation|forward|_reward_\w+"
)
_DRAWING = re.compile(r"_?render\w*|close|_?(set_)?debug_vis\w*|viewer_setup")
_PLAIN_BASES = ("Env", "object", "ABC", "Generic", "EzPickle")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Root(NamedTuple):
    """Where to start: a definition's name, a task's id, or nothing in a settings file."""

    file: Path
    name: str


def is_users(file: Path) -> bool:
    """Whether it is a file that the user edits, and not one of an installed package or of a framework's core."""
    if {"site-packages", "dist-packages"}.intersection(file.parts) or not os.path.isfile(file):  # noqa: PTH113
        return False
    if file.is_relative_to(_OURS) or file.is_relative_to(Path(os.__file__).parent):
        return False
    package = file.relative_to(top_folder(file)).parts
    return package[0] not in _FRAMEWORKS or "tasks" in package


def hash_of_bytes(file: Path) -> str | None:
    return short_hash(file.read_bytes().replace(b"\r\n", b"\n").hex()) if os.path.isfile(file) else None  # noqa: PTH113


def without_bytes(hashes: Mapping[str, str]) -> dict[str, str]:
    return {name: one for name, one in hashes.items() if name != BYTES}


def top_folder(file: Path) -> Path:
    """The folder from which it is imported."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").exists()), file.parent)


def module_file(path: Sequence[str], folders: Iterable[Path]) -> Path | None:
    for folder in folders:
        base = folder.joinpath(*path)
        for file in (base / "__init__.py", *([base.with_name(f"{base.name}.py")] if path else [])):
            if os.path.isfile(file):  # noqa: PTH113 (it takes any text)
                return file
    return None


class Reach:
    """The code that some definitions can reach by name.

    `folders` are where the project's modules are imported from, beside those of the roots.
    """

    def __init__(self, roots: Iterable[Root], folders: Sequence[Path] = ()) -> None:
        self.modules: dict[Path, Module] = {}
        self.definitions: dict[tuple[Path, str], Definition] = {}
        self.unreadable: dict[Path, str] = {}  # with the cause
        self.words: set[str] = set()  # every attribute that the code names, and its short texts
        self._settings: dict[Path, str] = {}
        self._libraries: dict[Path, set[str]] = {}
        self._methods: list[tuple[Path, str, str]] = []  # of the classes so far, and not yet reached
        self._followed: set[tuple[Path, tuple[str, ...]]] = set()
        self._pending: list[tuple[Path, Definition]] = []
        self._bases: set[str] = set()
        self._folders = list(folders)
        self.add(roots)

    def add(self, roots: Iterable[Root]) -> None:
        roots = list(roots)
        self._folders = list(dict.fromkeys([*self._folders, *(top_folder(root.file) for root in roots)]))
        for file, name in roots:
            if file.suffix != ".py":
                self._take_settings(file)
            elif module := self._module(file):
                self._take(file, module.definitions.get(name) or module.registration(name))
        while self._pending:
            while self._pending:
                self._look_into(*self._pending.pop())
            for file, owner, method in self._methods:
                if method in self.words:
                    self._take(file, self.modules[file].definitions[f"{owner}.{method}"])

    @property
    def is_whole(self) -> bool:
        """Whether it has an environment's `step`, and no class of it is built on a library's."""
        names = {name for _, name in self.definitions}
        return any(name.endswith(".step") for name in names) and self._bases <= names

    def hashes(self) -> dict[Path, dict[str, str]]:
        found = {file: {CONTENT: short_hash(text)} for file, text in self._settings.items()}
        for (file, name), definition in sorted(self.definitions.items()):
            found.setdefault(file, {})[name] = definition.hash
        for file, names in self._libraries.items():
            found.setdefault(file, {})[IMPORTS] = short_hash(repr(sorted(names)))
        return dict(sorted(found.items()))

    def hash(self) -> str:
        """Give the hash of the whole, whichever files it is spread over."""
        own = [one.hash for one in self.definitions.values()] + list(self._settings.values())
        return short_hash(repr([sorted(own), sorted(set().union(*self._libraries.values()))]), 12)

    def _module(self, file: Path) -> Module | None:
        if file not in self.modules and file not in self.unreadable:
            try:
                self.modules[file] = read_module(file)
            except OSError:
                self.unreadable[file] = "is not there"
            except (SyntaxError, ValueError, RecursionError) as fault:
                self.unreadable[file] = f"cannot be read by Python {sys.version_info[0]}.{sys.version_info[1]}: {fault}"
        return self.modules.get(file)

    def _take_settings(self, file: Path) -> None:
        if not os.path.isfile(file):  # noqa: PTH113 (it takes any text)
            self.unreadable[file] = "is not there"
            return
        lines = (re.sub(r"(^|\s)#.*", "", line).rstrip() for line in file.read_text("utf-8-sig", "replace").split("\n"))
        self._settings[file] = "\n".join(filter(None, lines))

    def _take(self, file: Path, definition: Definition | None) -> None:
        if definition and (file, definition.name) not in self.definitions:
            self.definitions[file, definition.name] = definition
            self._pending.append((file, definition))

    def _look_into(self, file: Path, definition: Definition) -> None:
        local_imports = dict(
            pair for node in definition.nodes if isinstance(node, ast.stmt) for pair in imports_of(node)
        )
        for statement in definition.statements:
            for name, *attributes in _global_reads(statement):
                if name in local_imports:
                    self._follow_import(file, name, local_imports[name], tuple(attributes))
                self._follow(file, (name, *attributes))
        for node in definition.nodes:
            if isinstance(node, ast.Attribute) and not _DRAWING.fullmatch(node.attr):
                self.words.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(text := node.value, str):
                self.words.update([text] if text.isidentifier() else [])
                for folder in (file.parent, *self._folders) if _SETTINGS_FILE.fullmatch(text) else ():
                    if not Path(text).is_absolute() and (folder / text).is_file():
                        self._take_settings(Path(os.path.normpath(folder / text)))
        self._take_methods(file, definition)

    def _take_methods(self, file: Path, definition: Definition) -> None:
        module = self.modules[file]
        bases = [ast.unparse(base) for one in definition.statements for base in getattr(one, "bases", ())]
        is_plain = all(base.partition("[")[0].rpartition(".")[2] in _PLAIN_BASES for base in bases)
        self._bases |= set() if is_plain else {base.rpartition(".")[2] for base in bases} - {*_PLAIN_BASES}
        for method in module.methods.get(definition.name, ()):
            may_override = not is_plain and re.match("_[^_]", method) and not _DRAWING.fullmatch(method)
            if may_override or _HOOK.fullmatch(method):
                self._take(file, module.definitions[f"{definition.name}.{method}"])
            else:
                self._methods.append((file, definition.name, method))

    def _follow(self, file: Path, path: tuple[str, ...]) -> None:
        """A name of a module, with the attributes that are read from it. No name stands for all of the module."""
        if (file, path) in self._followed or len(path) > 20 or not (module := self._module(file)):
            return
        self._followed.add((file, path))
        if not path:
            for name in (one for one in module.definitions if "." not in one and one != MAIN):
                self._follow(file, (name,))
            return
        name, rest = path[0], path[1:]
        origins = module.imports.get(name, [])
        is_own = [self._follow_import(file, name, origin, rest) for origin in origins]
        if all(is_own):  # what is done to a library's module, such as registering another task, is of no concern
            self._take(file, module.definitions.get(name))
        for origin in module.imports.get("*", ()) if not origins and name not in module.definitions else ():
            self._follow_import(file, "*", origin, path)

    def _follow_import(self, file: Path, name: str, origin: Import, rest: tuple[str, ...]) -> bool:
        """Says whether it is of the project."""
        folders = (
            [file.parents[min(origin.level, len(file.parents)) - 1]]
            if origin.level
            else [top_folder(file), *self._folders]
        )
        path = (*origin.path, *rest)
        is_found = False
        # `from package import name` may be a module, or else something that the package defines.
        for length in range(max(len(origin.path) - 1, 0 if origin.level else 1), len(path) + 1):
            found = module_file(path[:length], folders)
            if found and (origin.level or is_users(found)):
                self._follow(found, path[length:])
                is_found = True
        if not is_found and name != "*":
            self._libraries.setdefault(file, set()).add(f"{name}={'.'.join(origin.path)}")
        return is_found


def _global_reads(statement: ast.AST) -> Iterator[list[str]]:
    """Each name that is no local variable, with the attributes that follow it."""
    pending = [(statement, frozenset[str]())]
    while pending:
        (node, local), attributes = pending.pop(), list[str]()
        while type(node) is ast.Attribute:
            attributes, node = [node.attr, *attributes], node.value
        if type(node) is not ast.Name:
            inner = local | _variables(node) if isinstance(node, _SCOPES) else local
            pending += [(child, local if type(child) is ast.arguments else inner) for child in children(node)]
        elif node.id not in local:
            yield [node.id, *attributes]


def _variables(scope: ast.AST) -> frozenset[str]:
    names, shared, pending = set(), set[str](), list(children(scope))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.Global):
            shared.update(node.names)
        elif not isinstance(node, _SCOPES):
            pending += children(node)
    return frozenset(names - shared)
