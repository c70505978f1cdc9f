"""What analyses ask: how high can this be, is there a step on which it is this high, and what if a signal changed?"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from rewardkg.expr.bounds import Bounds
from rewardkg.expr.functions import TRUE
from rewardkg.expr.intervals import Interval
from rewardkg.expr.nodes import Array, Node, call, ordered
from rewardkg.expr.units import Unit
from rewardkg.semantics.draws import landmarks
from rewardkg.semantics.dynamics import table_of
from rewardkg.semantics.finite import FiniteSteps, NotFinite
from rewardkg.semantics.ranges import Ranges
from rewardkg.semantics.search import Search
from rewardkg.semantics.trials import Trials
from rewardkg.semantics.witness import Witness
from rewardkg.spec.resolved import ResolvedReward

_BUDGET = 3_000_000_000  # elements computed, for all searches and subdivisions of one spec: a few seconds
_A_CALL = 50_000  # what bounding one node costs, in elements
_RAN_OUT = "the budget for proofs and witnesses ran out, so some faults may have been missed"
_BOXES, _MOST_SPLIT = 2048, 6
_MOST_CASES = 32
_FEWEST_TRIALS = 16


class Prover:
    """Answers from the transition table where there is one, and else from the declared ranges."""

    def __init__(self, resolved: ResolvedReward) -> None:
        self.resolved = resolved
        self.ranges = Ranges(resolved)
        self.notes: dict[str, None] = {}
        self.skipped: dict[str, None] = {}  # the rules that lacked what they need
        self.units: dict[Node, Unit | None] = {}  # `unit-mismatch` fills it, before the rules that only warn
        self._budget = _BUDGET

    def note(self, text: str) -> None:
        self.notes[text] = None

    def skip(self, rules: Sequence[str], cause: str) -> None:
        self.skipped |= dict.fromkeys(rules)
        self.note(
            f"{' and '.join(f'`{rule}`' for rule in rules)} {'were' if rules[1:] else 'was'} not checked: {cause}"
        )

    @functools.cached_property
    def finite(self) -> FiniteSteps | None:
        env = self.resolved.spec.environment
        if env.dynamics is None or self.resolved.findings:
            return None
        try:
            return FiniteSteps(self.resolved, table_of(env))
        except NotFinite as reason:
            self.note(f"the MDP was not solved: {reason}")
            return None

    def highest(self, node: Node, when: Node = TRUE, enough: float = -math.inf, ranges: Ranges | None = None) -> float:
        """An upper bound on the steps where `when` holds. Refining it stops once it is down to `enough`."""
        guarded = node if when is TRUE else call("where", when, node, -math.inf)
        bound = (ranges or self.ranges).bounds.span(guarded)[1]
        if bound <= enough:
            return bound
        if self.ranges.bounds.is_exhausted:
            self.note(_RAN_OUT)
        if self.finite and self.finite.covers([node, when]):
            return float(self.finite.scores(node, when, steady=False).max())
        bound = min(bound, self._by_cases(guarded, ranges or self.ranges))
        return bound if bound <= enough else min(bound, self._subdivided(guarded, ranges or self.ranges))

    def witness(
        self, node: Node, above: float, when: Node = TRUE, steady: bool = False, best: bool = False
    ) -> Witness | None:
        if self.finite and self.finite.covers([node, when]):
            scores = self.finite.scores(node, when, steady)
            step = int(scores.argmax())
            return self.finite.witness(step, float(scores[step])) if scores[step] > above else None
        if not self._can_run([node, when]):
            return None
        search = Search(self.resolved, node, when, steady) if self._spend(0) else None
        if search is None or not self._spend(search.cost if search.is_feasible else math.inf):
            return None
        return search.run(above, optimise=best)

    def trials(self, nodes: list[Node], experiments: int) -> Trials | None:
        """None if there is no budget left for so many experiments."""
        if not self._can_run(nodes) or not self._spend(0):
            return None
        trials = Trials(self.resolved, nodes)
        cost = experiments * (trials.cost + 2 * _A_CALL) if trials.count >= _FEWEST_TRIALS else math.inf
        return trials if self._spend(cost) else None

    def _can_run(self, nodes: list[Node]) -> bool:
        """An ending or an update that could not be read might rule an episode out."""
        resolved = self.resolved
        if any(path[0] in ("environment", "constraints") for path in resolved.unresolved):
            return False
        memory = [leaf for leaf in resolved.inputs([*nodes, resolved.terminated]) if leaf.detail.kind == "memory"]
        return all(leaf.detail.name in resolved.updates for leaf in memory)

    def _spend(self, cost: float) -> bool:
        if cost >= self._budget:
            self.note(_RAN_OUT)
            return False
        self._budget -= int(cost)
        return True

    def _by_cases(self, node: Node, ranges: Ranges) -> float:
        """Where one value is compared with constants in several places, bound each stretch between those apart.

        Of `speed < 1` and `speed >= 1` exactly one holds, which intervals alone cannot see.
        """
        nodes = ordered([node], folded=True)
        thresholds: dict[Node, list[float]] = {}
        for one in nodes:
            for value, limit in (one.args, one.args[::-1]) if one.op.name in ("<", "<=", ">", ">=") else ():
                if limit.scalar is not None and math.isfinite(limit.scalar) and value.inputs and not value.shape:
                    thresholds.setdefault(value, []).append(limit.scalar)
        value = max(thresholds, key=lambda one: len(thresholds[one]), default=node)
        if not thresholds or not 1 < len(thresholds[value]) <= _MOST_CASES or not self._spend(_A_CALL * len(nodes)):
            return math.inf
        cuts = np.unique(thresholds[value])
        lows = np.concatenate([[-np.inf], np.nextafter(cuts, np.inf), cuts])
        highs = np.concatenate([np.nextafter(cuts, -np.inf), [np.inf], cuts])
        return Bounds(ranges.interval, {value: Interval(lows, highs)}).span(node)[1]

    def _subdivided(self, node: Node, ranges: Ranges) -> float:
        """Bound a grid of small boxes: intervals lose less there when an input is read more than once."""
        nodes = ordered([node], folded=True)
        leaves = [leaf for leaf in nodes if leaf in leaf.inputs and not leaf.shape]
        work = sum(one.size for one in nodes)
        boxes = min(_BOXES, 2_000_000 // work)
        if not 0 < len(leaves) <= _MOST_SPLIT or boxes < 2 ** len(leaves) or not self._spend(40 * work * boxes):
            return math.inf
        marks = landmarks([node])
        pieces = [_pieces(leaf, *ranges.of_input(leaf), int(boxes ** (1 / len(leaves))), marks) for leaf in leaves]
        picks = np.indices([piece.shape[1] for piece in pieces]).reshape(len(leaves), -1)
        grid = {leaf: Interval(*piece[:, pick]) for leaf, piece, pick in zip(leaves, pieces, picks, strict=True)}
        bounds = Bounds(lambda leaf: grid.get(leaf) or ranges.interval(leaf))
        highest = bounds.span(node)[1]
        self._budget -= _A_CALL * (len(nodes) + bounds.assumed)
        return highest


@np.errstate(all="ignore")  # a range may be wider than a float
def _pieces(leaf: Node, lo: float, hi: float, count: int, marks: Array) -> Array:
    """At most `count` intervals that cover a range, as [2, pieces]."""
    if leaf.boolean:
        return np.array([[0.0, 1.0]] * 2)
    reach = 10 * max(1.0, np.abs(marks).max())
    special = np.concatenate([[0.0], marks, -marks])
    special = special[(lo < special) & (special < hi)][: count // 2]
    even = np.linspace(
        np.clip(-reach, lo, hi) if math.isinf(lo) else lo,
        np.clip(reach, lo, hi) if math.isinf(hi) else hi,
        max(count - len(special) - 1, 0),
    )
    cuts = np.unique(np.concatenate([special, even]))
    edges = np.concatenate([[lo], cuts[(lo < cuts) & (cuts < hi)], [hi]])
    return np.stack([edges[:-1], edges[1:]])
