"""What the report's summary says to do next with a version."""

from __future__ import annotations

from collections.abc import Sequence

from rewardkg.common.findings import Finding
from rewardkg.spec.models import RewardSpec
from rewardkg.verdicts.ranking import targets
from rewardkg.verdicts.records import Probe, Run


def next_step(spec: RewardSpec, findings: Sequence[Finding], probe: Probe | None, run: Run | None) -> str:
    """The one thing that matters most. `findings` are those that are not silenced."""
    if not targets(spec):
        return "give a metric under `objective.metrics` a target, so that a policy can be judged"
    if run and run.is_of_other_code:
        return "train and `evaluate` again, since the simulator has been edited"
    word = run.verdict.word if run else None
    if run and word == "met" and run.steered and len(run.steered.path) > 1:
        return f"keep the weights that steering found: `rewardkg tune SPEC --run {run.id} --write`"
    if word == "unsafe":
        return "see where the constraint breaks, with `rewardkg replay` on the run's episodes, and add a penalty for it"
    if probe and not probe.is_of_other_code and (probe.result == "exploit" or (probe.risks and word != "met")):
        return "repair the weights with `rewardkg tune SPEC --write`, or steer them while you train"
    if run and word == "gamed":
        term = f"`{run.verdict.exploited[1]}`" if run.verdict.exploited else "the reward"
        return f"change what {term} pays for, or look for weights with `rewardkg tune SPEC`"
    if word == "met":
        return "nothing needs mending. Train on more seeds to be surer, or record the decision with `rewardkg mark`"
    if word == "inconclusive":
        return "settle the verdict: its reason below says what is lacking, which is most often more `--episodes`"
    if findings:
        return f"mend what the checker found, starting with `{findings[0].rule}`"
    if probe is None:
        return "look for reward hacking with `rewardkg probe SPEC`"
    if word == "missed":
        return "steer the weights while you train, or train for longer"
    return "train on it, and judge the policy with `rewardkg evaluate`"
