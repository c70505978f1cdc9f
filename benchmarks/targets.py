"""Print measured figures beside their targets, and fail on a regression.

A figure that has met its target must go on meeting it. One that has not must stay near the best so far.
"""

import re
import sys

# The worst of each kind of figure that misses its target, as docs/figures.md gives it, by a pattern of its label.
SO_FAR = {
    r"held out: share with no opaque term": 0.58,
    r": most seconds": 12.5,
    r"caught by check: (?!.*sign)": 0.45,
    r"caught by check: held out, sign": 0.67,
    r"numba.*: speed / by hand": 3.5,
    r"(numpy|torch|jax).*: speed / by hand": 0.9,
    r"the quadruped, 10 environments": 1.45,
    r"replace / manager": 1.02,
    r"40 terms / importing": 2.8,
    r"once every file has been touched": 1.11,
    r"Stable-Baselines3, same physics": 2.1,
    r"log of 200 versions": 5.7,
    r"set aside, written specs met again": 0.67,
    r"set aside, runs that end met with an alarm": 0.12,
    r"set aside, at fault: exploit or a risk": 0.83,
    r"set aside, learnt: exploit": 0.17,
    r"learnt: exploit": 0.08,
    r"three seeds agree": 0.88,
    r"median CPU time of probe": 2.11,
    r"probe \(.*\) / train": 0.41,
}
NOISE = 0.1  # how much worse than that a figure may be before it counts
_regressions = []


def figure(what, value, *, at_most=None, at_least=None):
    target, sign = (at_most, 1) if at_most is not None else (at_least, -1)
    distance = sign * (value - target)
    outcome = "met"
    if not distance <= 0:
        known = next((best for label, best in SO_FAR.items() if re.search(label, what, re.IGNORECASE)), None)
        has_regressed = known is None or not sign * (value - known) <= NOISE * known
        outcome = f"{'REGRESSED' if has_regressed else 'missed, as before'}, by {distance:.2g}"
        _regressions.extend([what] * has_regressed)
    words = f"at most {target:.3g}" if sign > 0 else f"at least {target:.3g}"
    print(f"{what:<64} {value:6.2f}   target: {words:<13} {outcome}")


def finish():
    sys.exit(1 if _regressions else 0)
