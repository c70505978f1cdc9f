"""Faults between keys that each have the right type: a name declared twice, a limit with no kind, ..."""

from __future__ import annotations

import keyword
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from rewardkg.common.findings import Finding, KeyPath, Place, did_you_mean, error, invalid
from rewardkg.expr import limits
from rewardkg.expr.syntax import ExpressionError
from rewardkg.expr.units import parse_unit
from rewardkg.spec.environment import Dynamics, Environment
from rewardkg.spec.fields import is_by_element, shape_of
from rewardkg.spec.models import Example, RewardSpec, value_of
from rewardkg.spec.origins import parse_origin

RESERVED = ("dt", "pi", "terminated", "truncated", "repeat")
STEP_KEYS = ("terminated", "truncated", "repeat")
_ENV: KeyPath = ("environment",)


def declarations(spec: RewardSpec) -> Iterator[tuple[str, KeyPath]]:
    """Every name that an expression may read, with the section that declares it."""
    env = spec.environment
    sections: dict[KeyPath, Iterable[str]] = {
        (*_ENV, "parameters"): env.parameters,
        (*_ENV, "signals"): env.signals,
        (*_ENV, "endings"): env.endings,
        ("parameters",): spec.parameters,
        ("define",): spec.define,
        ("memory",): spec.memory,
    }
    return ((name, section) for section, names in sections.items() for name in names)


def inconsistencies(spec: RewardSpec) -> Iterator[Finding]:
    yield from _names(spec)
    yield from _environment(spec.environment)
    yield from _signals(spec.environment)
    yield from _values(spec)
    yield from _terms(spec)
    for name, example in spec.examples.items():
        yield from _example(spec, ("examples", name), example)
    for i, ranking in enumerate(spec.preferences):
        for j, name in enumerate(ranking):
            yield from _known(name, spec.examples, "example", Place(("preferences", i, j)))


def _known(name: str, known: Iterable[str], what: str, place: Place) -> Iterator[Finding]:
    if name not in known:
        yield error("unknown-name", f"there is no {what} `{name}`", place, did_you_mean(name, known))


def _readable(parser: Any, text: str | None, path: KeyPath) -> Iterator[Finding]:
    try:
        if text is not None:
            parser(text)
    except ExpressionError as fault:
        yield invalid(fault.message, Place(path, fault.span), fault.help)


def _fits(value: Any, shape: tuple[int, ...], path: KeyPath) -> Iterator[Finding]:
    if shape_of(value) not in ((), shape):
        message = f"this has shape {list(shape_of(value))}, but the declared shape is {list(shape)}"
        yield error("shape-mismatch", message, Place(path), "give one number to fill it, or every element")


def _names(spec: RewardSpec) -> Iterator[Finding]:
    seen: dict[str, KeyPath] = {}
    for name, section in declarations(spec):
        place = Place((*section, name), on_key=True)
        if name in RESERVED or keyword.iskeyword(name):
            yield invalid(f"`{name}` is reserved", place, "choose another name")
        elif not name.isidentifier() or unicodedata.normalize("NFKC", name) != name:
            yield invalid(f"no expression could name `{name}`", place, "use letters, digits and _, and no digit first")
        elif seen.setdefault(name, section) != section:
            message = f"`{name}` is already declared under `{Place(seen[name])}`"
            yield invalid(message, place, "signals, parameters, defines, memory and endings share one namespace")


def _environment(env: Environment) -> Iterator[Finding]:
    if env.max_steps is not None and env.time_limit is None:
        yield invalid(
            "`max_steps` needs `time_limit`, which has no default",
            Place((*_ENV, "max_steps"), on_key=True),
            "`truncate` if the task would go on (the learner bootstraps); `terminate` for a true finite horizon",
        )
    if env.time_limit is not None and env.max_steps is None:
        yield invalid("`time_limit` needs `max_steps`", Place((*_ENV, "time_limit"), on_key=True))
    if env.mjlab is not None and env.gymnasium is not None:
        yield invalid("an environment has one of `gymnasium` and `mjlab`", Place((*_ENV, "mjlab"), on_key=True))
    place = Place((*_ENV, "dynamics"), on_key=True)
    if env.dynamics == "gymnasium" and env.gymnasium is None:
        yield invalid("`dynamics: gymnasium` needs the task's id under `gymnasium`", place)
    if env.dynamics is not None and not any(s.from_ == "obs" and not s.shape for s in env.signals.values()):
        yield invalid("`dynamics` needs the state as a signal: one number, `from: obs`", place)
    if isinstance(env.dynamics, Dynamics):
        totals: dict[tuple[int, int], list[float]] = defaultdict(list)
        first_row: dict[tuple[int, int], int] = {}
        for row, (state, action, _, probability) in enumerate(env.dynamics.transitions):
            totals[state, action].append(probability)
            first_row.setdefault((state, action), row)
        for (state, action), parts in totals.items():
            if abs(sum(parts) - 1) > 1e-6:
                message = f"the probabilities of action {action} in state {state} add up to {sum(parts):.7g}, not 1"
                yield invalid(message, Place((*place.path, "transitions", first_row[state, action])))
        if all(state != env.dynamics.start for state, _ in totals):
            yield invalid("no transition leaves the start state", Place((*place.path, "start")))


def _signals(env: Environment) -> Iterator[Finding]:
    for name, signal in env.signals.items():
        path = (*_ENV, "signals", name)
        yield from _readable(parse_origin, signal.from_, (*path, "from"))
        yield from _readable(parse_unit, signal.unit, (*path, "unit"))
        yield from _fits(signal.initial, signal.shape, (*path, "initial"))
        yield from _fits(signal.default, signal.shape, (*path, "default"))
        if signal.default is not None and not (signal.from_ or "info").startswith("info"):
            message = "`default` stands for a key that `info` lacks, and this signal is not read from `info`"
            yield invalid(
                message, Place((*path, "default"), on_key=True), "its value before the first step is `initial`"
            )
        if signal.labels and signal.shape[:1] != (len(signal.labels),):
            message = f"there are {len(signal.labels)} labels, but the signal has shape {list(signal.shape)}"
            yield error("shape-mismatch", message, Place((*path, "labels")), "they name the entries of its first axis")
        if repeated := [label for label, count in Counter(signal.labels).items() if count > 1]:
            yield invalid(f"the label `{repeated[0]}` is given twice", Place((*path, "labels")))
        if is_by_element(signal.range) and shape_of(signal.range) != (*signal.shape, 2):
            given = list(shape_of(signal.range)[:-1])
            message = f"these are ranges for shape {given}, but the signal has shape {list(signal.shape)}"
            yield error("shape-mismatch", message, Place((*path, "range")), "give one [low, high] for each element")
        if signal.rate_of is not None:
            others = env.signals.keys() - {name}
            yield from _known(signal.rate_of, others, "other signal", Place((*path, "rate_of")))


def _values(spec: RewardSpec) -> Iterator[Finding]:
    for section, parameters in ((_ENV, spec.environment.parameters), ((), spec.parameters)):
        for name, parameter in parameters.items():
            path = (*section, "parameters", name)
            yield from _readable(parse_unit, parameter.unit, (*path, "unit"))
            try:
                value_of(spec, name)
            except ExpressionError as fault:
                yield error(fault.rule, fault.message, Place(path, on_key=True), fault.help)
    for name, memory in spec.memory.items():
        if memory.shape is not None:
            yield from _fits(memory.initial, memory.shape, ("memory", name, "initial"))
    for name, metric in spec.objective.metrics.items():
        if metric.at_least is not None and metric.at_most is not None and metric.at_least > metric.at_most:
            yield invalid("`at_least` is above `at_most`", Place(("objective", "metrics", name, "at_least")))
    if spec.return_.lookahead is not None and spec.environment.dt is None:
        yield invalid("`lookahead` is in seconds, so the environment needs `dt`", Place(("return", "lookahead")))


def _terms(spec: RewardSpec) -> Iterator[Finding]:
    for role, name, term in spec.terms() if spec.environment.gymnasium else ():
        if getattr(term.weight, "steps", None):
            yield invalid(
                "`steps` is for a task with a reward manager",
                Place((role, name, "weight", "steps")),
                "give `wrap` the `total_steps` instead",
            )
    for role, name, term in spec.terms():
        if (term.expr is None) == (term.potential is None):
            yield invalid("a term has one of `expr` and `potential`", Place((role, name), on_key=True))
        if term.per == "second" and spec.environment.dt is None:
            yield invalid("`per: second` needs `dt` in the environment", Place((role, name, "per")))
        for key, subject, _ in term.directions():
            known = [*spec.environment.signals, *spec.define, *spec.objective.metrics]
            yield from _known(subject, known, "signal, define or metric", Place((role, name, key)))
        for signal in term.maps:
            yield from _known(
                signal, spec.environment.signals, "signal", Place((role, name, "maps", signal), on_key=True)
            )


def _example(spec: RewardSpec, path: KeyPath, example: Example) -> Iterator[Finding]:
    signals = spec.environment.signals
    rows = [
        ((*path, "start"), example.start),
        *(((*path, "steps", i), step) for i, step in enumerate(example.steps)),
    ]
    steps = len(example.steps)
    for where, row in rows:
        for name, value in row.items():
            place = Place((*where, name))
            if name in signals:
                yield from _fits(value, signals[name].shape, place.path)
            elif name not in STEP_KEYS or row is example.start:
                yield from _known(name, signals, "signal", Place(place.path, on_key=True))
            elif name != "repeat":
                if value not in (0, 1):
                    yield invalid(f"`{name}` is true or false", place)
            elif shape_of(value) or value < 1 or not value.is_integer():
                yield invalid("`repeat` is a whole number of steps, at least 1", place)
            else:
                steps += int(value) - 1
    if steps > limits.EXAMPLE_STEPS:
        yield invalid(f"the example passes the limit of {limits.EXAMPLE_STEPS:,} steps", Place(path, on_key=True))
    for name in example.expect.terms if example.expect else ():
        place = Place((*path, "expect", "terms", name), on_key=True)
        yield from _known(name, [*spec.base, *spec.shaping], "term", place)
