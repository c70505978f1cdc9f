"""Where each term and ending stands in the user's Python, and the one number that sets each weight and parameter."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from rewardkg.expr import syntax
from rewardkg.importing.names import Spot
from rewardkg.importing.syncing.matching import names_in
from rewardkg.source.loaded import absolute
from rewardkg.source.numbers import Literal, factors, named_numbers, number_of
from rewardkg.source.reach import Reach
from rewardkg.spec.entries import Key
from rewardkg.spec.import_record import Site
from rewardkg.spec.models import RewardSpec, Term
from rewardkg.spec.trees import expressions


def places_of(spec: RewardSpec, reach: Reach, spots: Mapping[Key, Sequence[Spot]]) -> dict[Key, Site]:
    """A number is left out unless changing it would change just that weight or parameter."""
    if not reach.definitions:
        return {}
    code = _Code(reach)
    places = {key: site for key, found in spots.items() if (site := next(filter(None, map(code.site_of, found)), None))}
    for name, term in spec.base.items():
        if ("terms", name) not in places and (site := code.site_in_cause(term.description or "")):
            places["terms", name] = site
    parameters = {**spec.environment.parameters, **spec.parameters}
    given = {_plain(name) for name in spec.environment.options}
    numbers = {
        ("parameters", name): code.only(functools.partial(_is_value, name, parameter.value))
        for name, parameter in parameters.items()
        if name not in given
    }
    places |= _unshared(numbers)
    reads = Counter(part.name for _, text in expressions(spec) for part in names_in(text))
    weights = {}
    for name, term in spec.base.items():
        own = places.get(("terms", name)) if len(spots.get(("terms", name), ())) == 1 else None
        if isinstance(term.weight, float):
            weights["weights", name] = (
                code.only(functools.partial(_is_weight, name, term, spec))
                or (code.factor_in(own, term.weight) if own and term.per == "step" else None)
                or _by_parameter(term, reads, places, code)
            )
    return places | _unshared(weights)


def _unshared(sites: Mapping[Key, Site | None]) -> dict[Key, Site]:
    uses = Counter(sites.values())
    return {key: site for key, site in sites.items() if site and uses[site] == 1}


def _plain(name: str) -> str:
    return name.strip("_").lower()


def _is_value(parameter: str, value: object, number: Literal) -> bool:
    """A parameter is named after the last names on the way to its value, or after its term and its key."""
    names, parameter = list(map(_plain, number.names)), parameter.lower()
    by_term = [f"{name}_{names[-1]}" for name in names[:-1]]
    return number.value == value and parameter in ["_".join(names[first:]) for first in range(len(names))] + by_term


def _is_weight(name: str, term: Term, spec: RewardSpec, number: Literal) -> bool:
    """In a reward manager's config, or among legged_gym's scales, which it multiplies by dt."""
    *before, last = number.names
    assert isinstance(term.weight, float)
    if last == "weight":
        return (
            name in before and number.value == term.weight and f"rewards.{name}.weight" not in spec.environment.options
        )
    is_scale = last == name and any("scale" in one.lower() for one in before)
    return is_scale and any(math.isclose(number.value * by, term.weight) for by in (1, spec.environment.dt or 1))


def _by_parameter(term: Term, reads: Counter[str], places: Mapping[Key, Site], code: _Code) -> Site | None:
    """As in `self.cost_weight * cost`, where nothing else reads `cost_weight`."""
    for name in _named_factors(syntax.parse(term.expr or "0")):
        if reads[name] == 1 and ("parameters", name) in places and code.reads[name.lower()] == 1:
            return places["parameters", name]
    return None


def _named_factors(tree: syntax.Tree) -> Iterator[str]:
    if isinstance(tree, syntax.Name):
        yield tree.name
    elif isinstance(tree, syntax.Call) and tree.operator in ("*", "-x", "/"):
        for operand in tree.args[: 1 if tree.operator == "/" else 2]:
            yield from _named_factors(operand)


class _Code:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._sites: dict[ast.AST, Site] = {}
        self._by_spot: dict[Spot, Site] = {}
        self.reads: Counter[str] = Counter()  # of each name, outside the constructors that only pass values on
        self._numbers = [number for one in reach.definitions.values() for number in named_numbers(one)]
        for (file, name), definition in reach.definitions.items():
            for position, node in enumerate(definition.nodes):
                self._sites.setdefault(node, Site(file, name, position))
                if isinstance(node, ast.expr):
                    self._by_spot.setdefault(Spot.of(str(file), node), self._sites[node])
                if isinstance(getattr(node, "ctx", None), ast.Load) and not name.endswith(".__init__"):
                    word = getattr(node, "attr", None) or getattr(node, "id", None)
                    self.reads[_plain(str(word or getattr(getattr(node, "slice", None), "value", "")))] += 1

    def site_of(self, spot: Spot) -> Site | None:
        return self._by_spot.get(spot._replace(file=str(absolute(spot.file))))

    def site_in_cause(self, cause: str) -> Site | None:
        """The statement that made a term opaque."""
        named = re.search(r"\(([^()]+), line (\d+)\)", cause)
        for node, site in self._sites.items() if named else ():
            if named and isinstance(node, ast.stmt) and (site.file.name, node.lineno) == (named[1], int(named[2])):
                return site
        return None

    def only(self, fits: Callable[[Literal], bool]) -> Site | None:
        found = {self._sites[number.node] for number in self._numbers if fits(number)}
        return found.pop() if len(found) == 1 else None

    def factor_in(self, site: Site, weight: float) -> Site | None:
        whole = self._reach.definitions[site.file, site.definition].nodes[site.position]
        numbers = [one for one in factors(whole) if abs(number_of(one) or 0) == abs(weight)]
        return self._sites[numbers[0]] if len(numbers) == 1 else None
