"""`blind-to-objective` and `short-horizon`: can the reward see what was meant?"""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.findings import Finding, Place, warning
from rewardkg.semantics.dependence import bears_on, signals_read
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolver import SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis

_VISIBLE = 0.05


@analysis()
def blind_to_objective(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    endings = [*resolved.endings.values(), *resolved.fatal_violations]
    if any(SIMULATOR_TERMINATED in ending.inputs for ending in endings):  # it may depend on anything
        return
    for name, metric in resolved.spec.objective.metrics.items():
        if metric.has_target and not bears_on(resolved, [resolved.incentive, *endings], name):
            needed = signals_read(resolved, [resolved.metrics[name]])
            yield warning(
                "blind-to-objective",
                f"`{name}` is measured on {', '.join(f'`{one}`' for one in sorted(needed))}, "
                "which no term or ending reads",
                Place(("objective", "metrics", name, "expr")),
                "pay for what is measured; if a term reads its rate, say so with the signal's `rate_of`",
            )


@analysis()
def short_horizon(prover: Prover) -> Iterator[Finding]:
    spec = prover.resolved.spec
    lookahead, dt = spec.return_.lookahead, spec.environment.dt
    if lookahead and dt and (left := spec.return_.discount ** (lookahead / dt)) < _VISIBLE:
        yield warning(
            "short-horizon",
            f"a consequence {figure(lookahead)} s away ({figure(lookahead / dt)} steps) keeps only {left:.2g} "
            "of its weight",
            Place(("return", "gamma")),
            f"a gamma above {_VISIBLE ** (dt / lookahead):.6g} keeps {_VISIBLE} of it",
        )
