"""What the bundled rewards teach, over seeds. Takes about a quarter of an hour on two cores."""

from targets import figure, finish

import rewardkg
from rewardkg.returns import Estimate
from rewardkg.workflows.training import train_and_evaluate

RUNS = [
    ("quadruped-shaped", 400_000, "distance"),
    ("quadruped-hack", 400_000, "distance"),
    ("quadruped-sparse", 400_000, "distance"),
    ("quadruped-curriculum", 400_000, "distance"),
    ("pendulum-v1", 200_000, "time_upright"),
    ("cartpole-v1", 100_000, "steps"),
]


def main():
    measured = {}
    for name, steps, metric in RUNS:
        results = [train_and_evaluate(rewardkg.load(name), steps, seed) for seed in range(5)]
        evaluations = [result.evaluation for result in results]
        measured[name] = values = [evaluation.metrics[metric].mean for evaluation in evaluations]
        across, paid = Estimate.of(values), Estimate.of([evaluation.paid.mean for evaluation in evaluations])
        by_seed = ", ".join(f"{value:.2f}" for value in values)
        print(
            f"{name}: {metric} {by_seed}; mean {across.mean:.2f} [{across.low:.2f}, {across.high:.2f}]; "
            f"paid {paid.mean:.0f}",
            flush=True,
        )
        print("  verdicts:", *(result.verdict.word for result in results), flush=True)
    figure("quadruped-shaped, the shortest walk in metres", min(measured["quadruped-shaped"]), at_least=10)
    figure("quadruped-hack, the longest walk in metres", max(map(abs, measured["quadruped-hack"])), at_most=1)
    finish()


if __name__ == "__main__":
    main()
