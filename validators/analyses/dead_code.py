"""`dead-term` and `unused-definition`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.findings import Finding, Place, warning
from rewardkg.semantics.prover import Prover
from rewardkg.validators.analyses import analysis


@analysis(needs_whole_reward=False)
def dead_terms(prover: Prover) -> Iterator[Finding]:
    for payment in prover.resolved.payments:
        if payment.is_off:
            continue
        paid, finite = payment.paid, prover.finite
        if prover.ranges.bounds.span(paid) == (0, 0) or (
            finite and finite.covers([paid]) and not finite.values(paid).any()
        ):
            help = "check its thresholds against the signals' ranges; to switch a term off, write `weight: 0`"
            yield warning("dead-term", f"`{payment.name}` is always zero", Place(payment.path), help)


@analysis(needs_whole_reward=False)
def unused_definitions(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.unresolved:  # a misspelt name may be the reader
        return
    trees = resolved.trees
    read = {name.name for path in trees.parsed for name, _ in trees.names(path) if path[:2] != ("memory", name.name)}
    for section, what in (("parameters", "parameter"), ("define", "define"), ("memory", "memory")):
        for name in getattr(resolved.spec, section):
            if name not in read:
                place = Place((section, name), on_key=True)
                yield warning("unused-definition", f"nothing reads the {what} `{name}`", place, "use it, or remove it")
