"""Print measured figures beside their targets, and fail if one is missed."""

import sys

_missed = []


def figure(what, value, *, at_most=None, at_least=None):
    met = value <= at_most if at_most is not None else value >= at_least
    target = f"at most {at_most}" if at_most is not None else f"at least {at_least}"
    print(f"{what:<64} {value:6.2f}   target: {target:<13} {'met' if met else 'MISSED'}")
    if not met:
        _missed.append(what)


def finish():
    sys.exit(1 if _missed else 0)
