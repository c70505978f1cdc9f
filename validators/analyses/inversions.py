"""`inverted-term`: a term that charges for what it aims at, or pays for what it is named against."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import FALSE, TRUE
from rewardkg.expr.nodes import INPUT, Node, ordered, substitute
from rewardkg.semantics import words
from rewardkg.semantics.dependence import elements_read, names_written, signals_read
from rewardkg.semantics.direction import FALLS, RISES, proved_slope
from rewardkg.semantics.growth import growth
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.words import has_word
from rewardkg.spec.resolved import Payment
from rewardkg.validators.analyses import analysis

_MOST_SIGNALS = 6
_SMALL_COMMAND = 0.6  # metres a second; the field's thresholds for standing lie below it


@analysis()
def inverted_terms(prover: Prover) -> Iterator[Finding]:
    tests = _charges_for_its_aim, _charges_for_success, _pays_for_time, _pays_for_a_cost, _pays_for_an_error
    for payment in prover.resolved.payments:
        if payment.is_off or payment.is_potential:
            continue
        faults = (test(prover, payment) for test in (*tests, _judges_gait_at_rest))
        if (fault := next(filter(None, faults), None)) and not _serves_a_metric(prover, payment):
            help = "check the sign of its weight, and which way its comparisons point"
            yield warning("inverted-term", f"`{payment.name}` {fault}", Place(payment.path), help)


def _serves_a_metric(prover: Prover, payment: Payment) -> bool:
    """What the objective says counts for more than a name."""
    for name, metric in prover.resolved.spec.objective.metrics.items():
        wanted = {(True, False): RISES, (False, True): FALLS}.get(
            (metric.at_least is not None, metric.at_most is not None)
        )
        node = prover.resolved.metrics[name]
        if wanted and node.inputs and proved_slope(prover, payment.paid, node) == wanted:
            return True
    return False


def _charges_for_its_aim(prover: Prover, payment: Payment) -> str | None:
    resolved, bounds = prover.resolved, prover.ranges.bounds
    lowest, highest = bounds.span(payment.paid)
    if has_word([payment.name], ("upright",)) and payment.fixed_scale < 0 and _is_named_up(payment.raw):
        return "charges for being upright"
    if highest > 0 or lowest == 0:
        return None
    if (
        not payment.paid.inputs
        and has_word([payment.name], words.STAYING)
        and not has_word([payment.name], words.COSTS)
    ):
        return "charges for each step alive"
    names = [payment.name, *names_written(resolved, payment.path)]
    is_aimed = has_word(names, words.AIMS) or (
        has_word([payment.name], ("reward", "bonus")) and len(resolved.payments) == 1
    )
    if is_aimed and not has_word(names, words.COSTS + words.AVOIDED) and _is_closeness(prover, payment.raw):
        return "charges most where its error is least"
    return None


def _is_named_up(raw: Node) -> bool:
    return raw.op is INPUT and raw.detail.name.lower().partition("_")[0] in ("up", "upright")


def _is_closeness(prover: Prover, raw: Node) -> bool:
    """Whether it is built of kernels such as exp(-error), and falls with none of them."""
    kernels = [node for node in ordered([raw], folded=True) if node.op.name == "exp" and node.inputs]
    kernels = [node for node in kernels if prover.ranges.bounds.span(node)[1] <= 1 and _holds_an_error(node)]
    is_a_bonus = prover.ranges.bounds.span(raw)[0] >= 0
    return is_a_bonus and bool(kernels) and all(proved_slope(prover, raw, kernel) == RISES for kernel in kernels)


def _holds_an_error(kernel: Node) -> bool:
    """A bare distance, as in exp(-gap), may as well be one to keep."""
    parts = ordered([kernel], folded=True)
    is_worked_out = any(node.op.name in ("-", "abs", "square", "**", "sum") and node.inputs for node in parts)
    return is_worked_out or has_word((leaf.detail.name for leaf in kernel.inputs), words.ERRORS)


def _charges_for_success(prover: Prover, payment: Payment) -> str | None:
    resolved, span = prover.resolved, prover.ranges.bounds.span
    for name, ending in resolved.endings.items() if payment.fixed_scale < 0 else ():
        if resolved.spec.environment.endings[name].outcome == "success" and payment.raw.inputs == ending.inputs:
            on_success, otherwise = (span(substitute(payment.paid, {ending: flag})) for flag in (TRUE, FALSE))
            if on_success[1] < 0 and otherwise == (0, 0):
                return f"charges for the success `{name}`"
    return None


def _pays_for_time(prover: Prover, payment: Payment) -> str | None:
    """Where an episode can also fail, time may be what is wanted."""
    resolved = prover.resolved
    is_a_race = resolved.ending("success") is not FALSE and payment.name.lower() in (
        "time",
        "time_cost",
        "time_penalty",
    )
    if is_a_race and not payment.paid.inputs and (payment.paid.scalar or 0) > 0 and resolved.ending("failure") is FALSE:
        return "pays for each step that passes before the success"
    return None


def _pays_for_a_cost(prover: Prover, payment: Payment) -> str | None:
    """One with no limit is an `unbounded-bonus`."""
    if not has_word([payment.name], words.COSTS):
        return None
    env = prover.resolved.spec.environment
    read = elements_read(prover.resolved, [payment.paid])
    efforts = [name for name in read if env.is_action(name) or has_word([name], words.EFFORTS)][:_MOST_SIGNALS]
    trials = prover.trials([payment.paid], experiments=len(efforts) + 1) if efforts else None
    for name in efforts:
        pushed = trials and growth(trials, payment.paid, name, read[name], throughout=False)
        if pushed and pushed.is_valley and not pushed.is_unlimited.any():
            return f"is named as a cost, but pays more when `{name}` is large"
    return None


def _pays_for_an_error(prover: Prover, payment: Payment) -> str | None:
    if payment.fixed_scale < 0 or payment.term.origin == "intrinsic" or prover.ranges.bounds.span(payment.paid)[0] < 0:
        return None
    resolved = prover.resolved
    errors = [resolved.named(name) for name in names_written(resolved, payment.path) if has_word([name], words.ERRORS)]
    squares = [node for node in ordered([payment.raw], folded=True) if node.op.name == "square" and node.inputs]
    squares = [
        node
        for node in squares
        if node.args[0].op.name == "-" and (node.args[0] in errors or _has_a_target(prover, payment, node.args[0]))
    ]
    if squares and all(proved_slope(prover, payment.raw, square) == RISES for square in squares):
        return "pays more the larger its error is"
    return None


def _has_a_target(prover: Prover, payment: Payment, difference: Node) -> bool:
    """Whether a parameter with such a name is one of its constants."""
    spec = prover.resolved.spec
    named = names_written(prover.resolved, payment.path) & spec.parameters.keys()
    targets = [spec.parameters[name].value for name in named if has_word([name], (*words.ERRORS, "max"))]
    return any(node.scalar in targets for node in ordered([difference]) if node.scalar is not None)


def _judges_gait_at_rest(prover: Prover, payment: Payment) -> str | None:
    """A term about steps is switched off while the robot is told to stand, and not the other way round."""
    named = set(payment.name.lower().split("_"))
    if (
        not has_word([payment.name], words.GAIT)
        or named.intersection(words.STANDING)
        or has_word(named, words.STANDING[:3])
    ):
        return None
    for node in ordered([payment.raw], folded=True):
        limit = node.args[1].scalar if node.op.name in ("<", "<=") else None
        read = signals_read(prover.resolved, [node]) if limit and 0 < limit <= _SMALL_COMMAND else ()
        is_gate = read and all(has_word([name], ("command", "cmd")) for name in read) and not node.shape
        if is_gate and prover.ranges.bounds.span(substitute(payment.raw, {node: FALSE})) == (0, 0):
            return f"is about the gait, but counts only while the command is below {limit:g}"
    return None
