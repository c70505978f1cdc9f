"""One module for each analysis. A function marked `@analysis` in any of them is run by the checker."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rewardkg.common.findings import Finding
from rewardkg.semantics.prover import Prover

Run = Callable[[Prover], Iterator[Finding]]


class Analysis(NamedTuple):
    run: Run
    finds_errors: bool  # `compile` runs only these
    needs_whole_reward: bool  # if not, it also runs while some expression cannot be read


_marked: list[Analysis] = []


def analysis(*, finds_errors: bool = False, needs_whole_reward: bool = True) -> Callable[[Run], Run]:
    def mark(run: Run) -> Run:
        _marked.append(Analysis(run, finds_errors, needs_whole_reward))
        return run

    return mark


@functools.cache
def all_analyses() -> list[Analysis]:
    """List the analyses. Those that find errors come first, since all share one budget."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return sorted(_marked, key=lambda one: (not one.finds_errors, one.run.__module__))
