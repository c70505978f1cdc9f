"""Print how often something held, for the simulators that were tuned on and for those that were set aside."""

from rewards import HELD_OUT
from targets import figure


def parts(runs):
    held_out = [run for run in runs if run[0] in HELD_OUT]
    return {"tuned on": [run for run in runs if run not in held_out], "set aside": held_out, "all": runs}


def share(what, outcomes, **target):
    text = f"{what}: {sum(outcomes)} of {len(outcomes)}"
    figure(text, sum(outcomes) / len(outcomes), **target) if target else print(text)
