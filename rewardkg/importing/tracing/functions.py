"""`trace`: a reward function in NumPy or torch, as a spec."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.importing.formulas import CONSTANT, Formula, Leaf, reading
from rewardkg.importing.tracing.arrays import as_numpy, copied, is_array, like
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Subject
from rewardkg.importing.tracing.terms import traced_terms
from rewardkg.importing.tracing.tracer import ONLY
from rewardkg.importing.writer import SpecWriter, skeleton
from rewardkg.spec.authors import default_author
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources

_ROWS_FOR_ONE = 7  # with one row, the batch axis could not be told from any other of size 1


def trace(
    function: Callable[..., Any], example: Mapping[str, Any], *, name: str | None = None, gamma: float = 0.99
) -> RewardSpec:
    """Turn a reward function in NumPy or torch into a spec, with each term checked against it on fresh inputs.

    A term that has no formula is opaque: it reads a signal that you supply from the function, whose description
    gives the cause, and a warning names it. The objective is left for you to write.

    Args:
        function: `function(**example)` gives one value for each environment, or a mapping of terms to such values.
            It is called many times, on copies of its arguments and of what it holds.
        example: Arrays with the batch axis first become signals. Numbers and other arrays become parameters.
        name: Of the spec; by default, the function's.
        gamma: The discount that you train with.

    Raises:
        RewardError: If the function fails on the example, or does not give one value for each environment.
    """
    if not callable(function) or not isinstance(example, Mapping):
        raise RewardKGError("`trace` takes a function, and a mapping from its arguments' names to example values")
    names, size = _terms_and_batch(Subject(function, example))
    signals = [key for key, value in example.items() if is_array(value) and tuple(value.shape[:1]) == (size,)]
    if not signals:
        raise RewardError(f"the result has {size} values, but no array in the example has that many rows")
    if size == 1:
        size = _ROWS_FOR_ONE
        example = {**example, **{key: like(example[key], as_numpy(example[key]).repeat(size, 0)) for key in signals}}
    source = SignalSource(size, signals)

    roots = {}
    weights = {}
    descriptions = {}
    updates: dict[Leaf, Formula] = {}
    for key, term in traced_terms(Subject(function, example), source, names).items():
        label = key or "reward"
        if term.formula is None:
            descriptions[label] = f"Opaque, because {term.cause}."
            keys = {"kind": "reward", "description": f"The original term `{label}`. {descriptions[label]}"}
            roots[label], weights[label] = reading(Leaf("signal", [label, f"{label}_value"], (), keys=keys)), 1.0
            warnings.warn(f"the term `{label}` is opaque, because {term.cause}", stacklevel=2)
        else:
            weights[label], roots[label] = _weighted(term.formula)
            updates |= term.updates
    written = SpecWriter(source.variables).written(roots, updates)
    own_name = getattr(function, "__name__", type(function).__name__)
    data = skeleton(name or own_name, default_author(), gamma) | written.sections
    data["provenance"]["source"] = f"Traced from {own_name}"
    data["base"] = {
        label: {"expr": text, "weight": weights[label], "description": descriptions.get(label)}
        for label, text in written.expressions.items()
    }
    return validate(RewardSpec, data, Sources())


def _terms_and_batch(subject: Subject) -> tuple[list[str], int]:
    try:
        result = subject.call(lambda _, value: copied(value) if is_array(value) else NotImplemented)[0]
    except Exception as fault:  # the user's code may raise anything
        raise RewardError(f"on the example, the function raised {type(fault).__name__}: {fault}") from fault
    terms = result if isinstance(result, Mapping) else {ONLY: result}
    shapes = {}
    for name, value in terms.items():
        if not isinstance(name, str) or not (is_array(value) or isinstance(value, int | float)):
            what = f"{name!r}: {type(value).__name__}" if terms is result else f"a {type(value).__name__}"
            raise RewardError(f"the function must give one array, or a mapping of names to arrays, and not {what}")
        shapes[name] = tuple(np.shape(value))
    sizes = {shape[0] for shape in shapes.values() if shape}
    if len(sizes) != 1 or any(shape[1:] not in ((), (1,)) for shape in shapes.values()):
        given = ", ".join(f"{name or 'the result'} has shape {list(shape)}" for name, shape in shapes.items())
        raise RewardError(
            f"a term has one value for each environment, but {given or 'there is none'}; "
            "the function and the example need a batch axis first"
        )
    return list(terms), sizes.pop()


def _weighted(formula: Formula) -> tuple[float, Formula]:
    """A sign or a plain number that multiplies the whole is its weight."""
    if formula.operator == "-x":
        weight, rest = _weighted(formula.args[0])
        return -weight, rest
    for number, other in (formula.args, formula.args[::-1]) if formula.operator == "*" else ():
        if number.operator == CONSTANT and np.isfinite(number.detail):
            weight, rest = _weighted(other)
            return float(number.detail) * weight, rest
    return 1.0, formula
