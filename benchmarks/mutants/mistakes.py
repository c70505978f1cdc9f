"""The mistakes that people make in a reward, each applied at every place where it can be."""

import copy
from dataclasses import replace

import numpy as np

import rewardkg
from rewardkg.compiler.scorer import Scorer
from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Number
from rewardkg.semantics.dependence import names_written
from rewardkg.semantics.trials import Trials
from rewardkg.spec.resolved import resolve

OF_SIGN_AND_DIRECTION = ("lost minus", "flipped comparison")
FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def without_claims(spec):
    data = spec.model_dump() | {"examples": {}, "preferences": []}
    for role, name, _ in spec.terms():
        data[role][name] |= {"sign": None, "range": None, "rises_with": None, "falls_with": None}
    return rewardkg.RewardSpec.model_validate(data)


def mutants(spec):
    """Each kind, place and spec. Those that cannot be read, or that pay the same, are left out."""
    seen = set()
    for kind, path, value in (*_in_terms(spec), *_in_expressions(spec), *_in_memory(spec)):
        data = copy.deepcopy(spec.model_dump(mode="json"))
        holder = data
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
        mutant = rewardkg.RewardSpec.model_validate(data)
        if (path, str(value)) not in seen and not resolve(mutant).findings and _pays_otherwise(spec, mutant):
            seen.add((path, str(value)))
            yield kind, f"{'.'.join(path[1:])} = {value}", mutant


def _switched_on(spec):
    return [(role, name, term) for role, name, term in spec.terms() if term.weight != 0]


def _in_terms(spec):
    terms = _switched_on(spec)
    for number, (role, name, term) in enumerate(terms):
        if isinstance(term.weight, float):
            yield "lost minus", (role, name, "weight"), -term.weight
            yield "weight off by 100", (role, name, "weight"), term.weight * (0.01 if term.weight > 0 else 100)
        if term.per == "second":
            yield "lost dt", (role, name, "per"), "step"
        if number and term.expr and (above := terms[number - 1][2].expr):
            yield "pasted term", (role, name, "expr"), above


def _in_expressions(spec):
    resolved = resolve(spec)
    paths = [payment.path for payment in resolved.payments if not payment.is_off]
    used = {name for path in paths for name in names_written(resolved, path)}
    for path in [*paths, *(("define", name) for name in spec.define if name in used)]:
        tree = resolved.trees.parsed[path]
        for kind, changed in _changes(spec, tree):
            yield kind, path, syntax.unparse(changed)
        if other := _with_wrong_signal(spec, tree):
            yield "wrong signal", path, syntax.unparse(other)


def _changes(spec, tree):
    """The tree with one of its parts changed."""
    if not isinstance(tree, Call):
        return
    yield from _changes_at(spec, tree)
    for position, arg in enumerate(tree.args):
        for kind, changed in _changes(spec, arg):
            yield kind, replace(tree, args=(*tree.args[:position], changed, *tree.args[position + 1 :]))


def _changes_at(spec, tree):
    name, args = tree.operator, tree.args
    if name == "-x" and not isinstance(args[0], Number):
        yield "lost minus", args[0]
    if name in FLIPPED:
        yield "flipped comparison", replace(tree, operator=FLIPPED[name])
    if name == "abs" or (name == "**" and args[1] == Number(2)):
        yield "lost abs or square", args[0]
    if name in ("exp", "tanh"):
        for factor in (0.01, 100):
            yield "width off by 100", replace(tree, args=(Call("/", (args[0], Number(float(factor)))),))
    if name == syntax.INDEX and isinstance(args[-1], Number):
        yield "wrong axis or index", replace(tree, args=(*args[:-1], Number(abs(args[-1].value - 1))))
    if name == syntax.INDEX and syntax.unparse(tree).endswith(":2]"):
        later = Call(syntax.SLICE, (Number(1.0), Number(3.0), Call(syntax.NONE)))
        yield "wrong axis or index", replace(tree, args=(*args[:-1], later))
    if name in ("*", "/") and args[1] == Name("dt"):
        yield "lost dt", args[0]


def _with_wrong_signal(spec, tree):
    """Its first signal becomes the next one that is declared with the same shape."""
    signals = spec.environment.signals
    read = [part for part, _ in syntax.walk(tree) if isinstance(part, Name) and part.name in signals]
    if not read:
        return None
    alike = [name for name, signal in signals.items() if signal.shape == signals[read[0].name].shape]
    other = Name(alike[(alike.index(read[0].name) + 1) % len(alike)])

    def swapped(part):
        if isinstance(part, Call):
            return replace(part, args=tuple(map(swapped, part.args)))
        return other if part is read[0] else part

    return swapped(tree)


def _in_memory(spec):
    for name, memory in spec.memory.items():
        tree = syntax.parse(memory.update)
        if tree.operator == "where" and tree.args[1] == Number(0):
            yield "memory never cleared", ("memory", name, "update"), syntax.unparse(tree.args[2])
        elif tree.operator == "*" and getattr(tree.args[1], "operator", None) == "not":
            yield "memory never cleared", ("memory", name, "update"), syntax.unparse(tree.args[0])


def _pays_otherwise(spec, mutant):
    """On random episodes. A reward that is only scaled pays the same, as far as a learner can tell."""
    both = [resolve(spec), resolve(mutant)]
    trials = Trials(both[0], [*both[0].signals.values(), *both[0].memory.values()])
    episodes = trials.ordinary.as_episodes()
    with np.errstate(all="ignore"):
        paid = np.nan_to_num([Scorer(one, [one.total(one.payments)]).values(episodes)[0] for one in both])
        scaled = paid / (np.abs(paid).max(1, keepdims=True) + 1e-300)
    return not np.allclose(*scaled, rtol=1e-9, atol=0)
