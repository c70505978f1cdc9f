"""The terms whose weights a curriculum changes in a way that cannot be written as a schedule."""

from __future__ import annotations

import ast
import re
from typing import Any

from rewardkg.simulators.managers.stages import curricula_of, stages_in
from rewardkg.source.loaded import roots_of
from rewardkg.source.reach import Reach


def unreadable_curricula(env: Any) -> dict[str, str]:
    """List each term whose curriculum cannot be read, with the cause.

    Where a curriculum does not say which it changes, it may change any.
    """
    terms, found = set(env.reward_manager.active_terms), dict[str, str]()
    for name, config in curricula_of(env).items():
        if stages_in(config):
            continue
        given = [value for value in config.params.values() if isinstance(value, str)]
        changed = {path[1] for text in given if (path := re.fullmatch(r"rewards\.(.+)\.weight", text))}
        nodes = [node for one in Reach(roots_of([config.func])).definitions.values() for node in one.nodes]
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr == "weight" and isinstance(node.ctx, ast.Store):
                named = (_words(list(ast.walk(node.value))), set(given), _words(nodes), terms)
                changed |= next(filter(None, (terms & words for words in named)), set())
        found |= dict.fromkeys(
            terms & changed, f"the curriculum `{name}` changes its weight in a way that is no schedule"
        )
    return found


def _words(nodes: list[ast.AST]) -> set[Any]:
    return {node.value for node in nodes if isinstance(node, ast.Constant)}
