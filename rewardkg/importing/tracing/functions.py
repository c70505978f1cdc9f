"""`trace`: a reward function, as a spec."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.importing import terms
from rewardkg.importing.arrays.libraries import as_numpy, is_array, is_numeric, like, shape_of
from rewardkg.importing.assembly import assembled, spots_of
from rewardkg.importing.endings import endings_of, reasons_to_end
from rewardkg.importing.syncing.record import CodeRead, recorded
from rewardkg.importing.terms import Reward, Term
from rewardkg.importing.tracing.results import traced
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Subject
from rewardkg.importing.tracing.tracer import Place
from rewardkg.spec.models import RewardSpec

_ROWS_FOR_ONE = 7  # with one row, the batch axis could not be told from any other of size 1


def trace(
    function: Callable[..., Any], example: Mapping[str, Any], *, name: str | None = None, gamma: float = 0.99
) -> RewardSpec:
    """Turn a reward function in NumPy, torch, TorchScript, JAX or plain Python into a spec.

    Each formula is checked against the function on fresh inputs. A term that has no formula is opaque: it reads a
    signal that you supply from the function, its description gives the cause, and a warning names it. The objective
    is left for you to write.

    Args:
        function: `function(**example)` gives a reward, a mapping of terms, or either with whether the episode ends.
            It may be for a batch or for one environment. It is called many times, and what it changes is put back.
        example: For a batch, arrays with the batch axis first become signals, and the rest parameters. For one
            environment, every number and array becomes a signal.
        name: Of the spec; by default, the function's.
        gamma: The discount that you train with.

    Raises:
        RewardError: If the function fails on the example, or does not give one value for each environment.
    """
    if not callable(function) or not isinstance(example, Mapping):
        raise RewardKGError("`trace` takes a function, and a mapping from its arguments' names to example values")
    places, ending, size = _results_and_batch(Subject(function, example))
    if size == 1:
        rows = [key for key, value in example.items() if is_array(value) and shape_of(value)[:1] == (1,)]
        size = _ROWS_FOR_ONE
        example = {**example, **{key: like(example[key], as_numpy(example[key]).repeat(size, 0)) for key in rows}}
    source = SignalSource(size)
    results = traced(Subject(function, example), source, [*places, *ending])

    reward = Reward()
    for place in places:
        formula = results.formulas[place]
        if not place or not isinstance(label := place[-1], str):
            reward = terms.split(formula, source.names, ["reward", "reward_value"], None, "reward")
        elif (formula := terms.within_limits(formula)).cause:
            reward.terms[label] = Term(terms.opaque_signal([label, f"{label}_value"], formula.cause))
        else:
            reward.terms[label] = dataclasses.replace(
                terms.weighted(formula), spots=source.names.spots.get(formula, ())
            )
    for label, cause in reward.opaque.items():
        warnings.warn(f"the term `{label}` is opaque, because {cause}", stacklevel=2)
    reasons = [one for place in ending for one in reasons_to_end(results.formulas[place], source.names)]
    endings = endings_of(reasons, source.names)
    own_name = getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)
    data = assembled(
        name or own_name, gamma, reward, source.names, source.pinned, results.updates, endings, results.unused
    )
    data["provenance"]["source"] = f"Traced from {own_name}"
    return recorded(data, CodeRead([function], source.names.functions, spots_of(reward, endings, data, source.names)))


def _results_and_batch(subject: Subject) -> tuple[list[Place], list[Place], int]:
    """Where the terms are in what it returns, where its flag for an ending is, and its batch size or 0."""
    try:
        result = subject.call({})[0]
    except Exception as fault:  # the user's code may raise anything
        raise RewardError(f"on the example, the function raised {type(fault).__name__}: {fault}") from fault
    start: Place = ()
    flags = None
    if isinstance(result, tuple) and len(result) > 1:
        start, (result, flags, *_) = (0,), result
    found = {(*start, key): value for key, value in result.items()} if isinstance(result, Mapping) else {start: result}
    for place, value in found.items():
        if not is_numeric(value) or (place != start and not isinstance(place[-1], str)):
            what = f"a {type(value).__name__}" if place == start else f"{place[-1]!r}: {type(value).__name__}"
            raise RewardError(
                f"the function must give a number, an array, or a mapping of names to those, and not {what}"
            )
    shapes = {place[-1] if place != start else "the result": shape_of(value) for place, value in found.items()}
    sizes = {shape[0] for shape in shapes.values() if shape}
    if not found or len(sizes) > 1 or any(shape[1:] not in ((), (1,)) for shape in shapes.values()):
        given = ", ".join(f"{name} has shape {list(shape)}" for name, shape in shapes.items())
        raise RewardError(f"a term has one value for each environment, but {given or 'there is none'}")
    size = sizes.pop() if sizes else 0
    is_flag = is_numeric(flags) and shape_of(flags) == ((size,) if size else ()) and set(as_numpy(flags).flat) <= {0, 1}
    return list(found), [(1,)] * is_flag, size
