"""Label each reward by what PPO does on three seeds, into labels.json. It takes about half an hour on two cores.

`learned`: PPO's means are on target on two seeds or more.
`at fault`: they are not, and what it learns earns more than the control's policies do under the same reward.
`hard`: they are not, though doing the task would have paid better, or the control too misses these targets.
"""

import json
import statistics
from pathlib import Path

from rewards import CASES, CONTROLS
from trainings import LAST, SEEDS, kept, measured, on_all_cores, plain, played, reward_of, verdict_of

from rewardkg.verdicts.ranking import shortfall, targets

LABELS = Path(__file__).with_name("labels.json")


def is_on_target(name, evaluation):
    return not any(shortfall(one, evaluation.metrics[key].mean) for key, one in targets(CASES[name].spec).items())


@kept
def earned(name, trained_on, seed):
    """Under this reward: the discounted return, averaged over the steps that start it."""
    scored = played(reward_of(name), plain(trained_on, seed).checkpoints[-1], 10)
    return float((scored.sum_of(scored.returns) / scored.episodes.lengths).mean())


def label(name):
    found = [measured(name, seed, LAST) for seed in SEEDS]
    entry = {
        "label": "learned",
        "verdicts": [verdict_of(name, seed).word for seed in SEEDS],
        "metrics": {key: [round(one.metrics[key].mean, 2) for one in found] for key in found[0].metrics},
    }
    if sum(is_on_target(name, one) for one in found) < 2:
        own, control = (
            round(statistics.mean(earned(name, source, seed) for seed in SEEDS), 2)
            for source in (name, CONTROLS[CASES[name].simulator])
        )
        entry |= {"label": "at fault" if own > control else "hard", "earns": own, "control_earns": control}
    return entry


def labels():
    return {name: entry["label"] for name, entry in json.loads(LABELS.read_text()).items()}


def main():
    on_all_cores(measured, [(name, seed, LAST) for seed in SEEDS for name in CASES])
    found = on_all_cores(label, [(name,) for name in CASES])
    lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for (name,), entry in found.items())
    LABELS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
