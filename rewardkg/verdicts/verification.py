"""The result of holding a spec to a simulator's own reward."""

from __future__ import annotations

from dataclasses import dataclass

from rewardkg.common.findings import Finding


@dataclass(frozen=True)
class Verification:
    """How a spec and a simulator's own reward differed, on `steps` steps."""

    steps: int
    largest_error: float
    errors: dict[str, float]  # the largest for each term, where the simulator has terms
    findings: list[Finding]
    never_paid: list[str]  # the terms that were 0 on every step, and so were hardly tested
    unexplained: list[str]  # the terms that differ for no known reason

    @property
    def ok(self) -> bool:
        return not self.findings

    def __str__(self) -> str:
        lines = [finding.message for finding in self.findings]
        return "\n".join([*lines, self.summary])

    @property
    def summary(self) -> str:
        verdict = "agrees with" if self.ok else "differs from"
        text = (
            f"The spec {verdict} the simulator on {self.steps:,} steps; the largest error is {self.largest_error:.2g}."
        )
        return text + (f" These terms were always 0: {', '.join(self.never_paid)}." if self.never_paid else "")
