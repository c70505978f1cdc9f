"""The share of correct rewards on which `check` warns, in all and by rule. Give `tuned-on` to leave the rest unseen."""

import sys
from collections import Counter
from pathlib import Path

from targets import figure, finish

import rewardkg

sys.path.insert(0, str(Path(__file__).resolve().parent / "corpus"))
from correct import held_out, tuned_on


def main():
    for part, load in {"tuned-on": tuned_on, "held-out": held_out}.items():
        if sys.argv[1:] and part not in sys.argv:
            continue
        specs, rules, warned = load(), Counter(), 0
        for spec in specs:
            findings = rewardkg.check(spec).findings
            warned += bool(findings)
            rules.update({finding.rule for finding in findings})
            for finding in findings:
                print(f"  {spec.name}: {finding.rule}: {finding.message}")
        print(f"{part}: {warned} of {len(specs)} get a warning;", dict(rules.most_common()) or "no rule fires")
        figure(f"{part}: share of correct rewards with a warning", warned / len(specs), at_most=0.04)
    finish()


if __name__ == "__main__":
    main()
