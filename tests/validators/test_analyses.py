"""Faults that people have reported in public RL projects, each beside its mended twin, and their kin."""

import pytest
from support import HEADER, only_finding, play, rules, spec, totals, underlined

import rewardkg
from rewardkg.library import bundled

EVENTS = {"events": {"range": [0, 10]}}
HANDS = {"hand": {"shape": [3]}, "object": {"shape": [3]}}
UNIT = {"x": {"range": [0, 1]}}


@pytest.mark.parametrize(
    ("signals", "expr", "weight"),
    [
        (EVENTS, "-3 * events", -1),
        (HANDS, "norm(hand - object)", 0.1),
        ({"x": {}}, "abs(x - 123.4) < 0.001", 1e-9),
        ({"action": {"range": [1, 2]}}, "prev(action) < 1", 1),
    ],
)
def test_a_penalty_that_pays_is_refuted_and_its_twin_is_silent(signals, expr, weight):
    finding = only_finding(spec({"expr": expr, "weight": weight, "sign": "penalty"}, signals))
    assert finding.rule == "wrong-sign"
    assert totals(spec({"expr": expr, "weight": weight}, signals), **finding.witness)[-1] > 0
    assert rules(spec({"expr": expr, "weight": -weight, "sign": "penalty"}, signals)) == []


def test_a_sign_must_hold_all_through_a_schedule():
    fading = {"expr": "x", "sign": "bonus", "weight": {"schedule": {0: 1, 0.3: -1, 0.4: 1}}}
    assert 0.3 <= only_finding(spec(fading, UNIT)).witness["progress"] < 0.4
    assert rules(spec(fading | {"weight": {"schedule": {0: 0.1, 1: 0}, "interpolate": "linear"}}, UNIT)) == []


def test_a_witness_reaches_memory_from_a_reset():
    counting = {"m": {"update": "m + x"}}
    finding = only_finding(spec({"expr": "m", "range": [0, 3]}, UNIT, memory=counting))
    assert (finding.rule, totals(spec("m", UNIT, memory=counting), **finding.witness)[-1] > 3) == ("out-of-range", True)
    assert rules(spec({"expr": "m", "range": [0, 3]}, UNIT, memory={"m": {"update": "min(m + x, 3)"}})) == []


@pytest.mark.parametrize(
    "expr",
    [
        "x * x",
        "(x > 0) * x",
        "x if x >= 0 else -x",
        "where(x > y, x - y, 0)",
        "1 - tanh(x)",
        "exp(-abs(x))",
        "1 - cos(x)",
        "u * u - u + 0.3",
        "sum(where(v > 0, v, 0))",
        "1 / (1 + norm(v))",
        "var(v)",
        "quat_angle([1, x, y, u], [x, 1, 0, 0])",
        "pi - abs(wrap_angle(x))",
    ],
)
def test_true_claims_are_proved(expr):
    assert (
        rules(spec({"expr": expr, "sign": "bonus"}, {"x": {}, "y": {}, "u": {"range": [-1, 2]}, "v": {"shape": [3]}}))
        == []
    )


def test_a_condition_on_each_element_says_nothing_of_their_sum():
    assert rules(spec({"expr": "sum(where(v > 0, sum(v), 0))", "sign": "bonus"}, {"v": {"shape": [3]}})) == [
        "wrong-sign"
    ]


@pytest.mark.parametrize(
    ("risky", "safe"),
    [
        ("acos(u)", "acos(clip(u, -1, 1))"),
        ("asin(-u)", "where(abs(u) <= 1, asin(u), 0)"),
        ("acos(dot(v, v) / (1 + x ** 2))", "acos(u / 2) + acos(cos(x)) + asin(tanh(x))"),
        ("1 / x", "0 if x == 0 else 1 / x ** 2"),
        ("1 / (x - u)", "where(abs(x - u) > 1e-6, 1 / (x - u), 0)"),
        ("sum(v / norm(v))", "sum(v / max(norm(v), 1e-9))"),
        ("1 / p", "1 / (p + 1e-8)"),
        ("x % u", "x % 2"),
        ("log(p)", "where(p > 0, p * log(p), 0)"),
        ("(x > 0) * log(x)", "x > 0 and log(x) > 1"),
        ("sqrt(x)", "sqrt(p) + sqrt(1 - u ** 2) + sqrt(abs(x))"),
        ("x ** 0.5", "x ** 3 + p ** 0.5 + 2 ** x"),
        ("p ** -1", "(1 + p) ** -1.5"),
        ("where(x > 0, 0, log(x))", "where(x <= 0, 0, log(x))"),
        ("sum(where(v > 0, sum(log(v)), 0))", "sum(where(v > 0, log(v), 0))"),
        ("x + 1 / 0", "1 / (u * u - u + 1)"),
    ],
)
def test_undefined_math(risky, safe):
    signals = {"x": {}, "u": {"range": [-1, 1]}, "p": {"range": [0, 1]}, "v": {"shape": [3]}}
    assert rules(spec(risky, signals)) == ["undefined-math"]
    assert rules(spec(safe, signals)) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"endings": {"e": {"when": "log(x) > 1"}}},
        {"constraints": {"c": {"require": "log(x) < 1"}}},
        {"memory": {"m": {"update": "log(x)"}}, "term": "m"},
        {"define": {"d": "log(x)"}, "term": "d - prev(d)"},
        {"shaping": {"p": {"potential": "log(x)"}}},
        {"objective": {"description": "", "metrics": {"m": {"expr": "log(x)"}}}},
    ],
)
def test_undefined_math_is_found_once_in_any_expression(keys):
    assert rules(spec(**keys)) == ["undefined-math"]


def test_a_define_may_be_guarded_where_it_is_read():
    assert rules(spec("d if x > 0 else 0", define={"d": "log(x)"})) == []


def test_the_acos_of_a_rounded_one_is_nan():
    assert str(play(spec("acos(x)"), {}, [{"x": 1.0000002}], guard=False)[0].total.item()) == "nan"


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("v", "norm(v)"),
        ("sum(v + w)", "sum(v[:, None] + w)"),
        ("v[3]", "v[-3]"),
        ("v[0, 0]", "v[0]"),
        ("sum(v[3:])", "sum(v[2:])"),
        ("sum(v, axis=1)", "sum(v, axis=0)"),
        ("dot(v, w)", "dot(v[:2], w)"),
        ("sum([v, w])", "sum([v, v])"),
        ("v[:1]", "sum(v[:1])"),
        ("quat_angle(v, v)", "sum(v[[0, 2]])"),
    ],
)
def test_shape_mismatch(wrong, right):
    signals = {"v": {"shape": [3]}, "w": {"shape": [2]}}
    assert (rules(spec(wrong, signals)), rules(spec(right, signals))) == (["shape-mismatch"], [])


@pytest.mark.parametrize(
    ("a", "b", "expr", "is_wrong"),
    [
        ("m", "m/s", "a + b", True),
        ("m", "cm", "a < b", True),
        ("deg", "rad", "max(a, b)", True),
        ("deg", None, "sin(a)", True),
        ("°", None, "wrap_angle(a)", True),
        ("m", "m", "a ** 2 - b", True),
        ("m", "m", "mean([a, a]) * a - norm([b, b])", True),
        ("apples", "oranges", "a - b", True),
        ("ms", None, "a + dt", True),
        ("°C", "°F", "a - b", True),
        ("%", "1", "a - b", True),
        ("deg", None, "asin(tanh(b)) - a", True),
        ("m", "m/s", "a - prev(a) - b * dt", False),
        ("rad", "rad/s", "a ** 2 + 0.1 * b ** 2", False),
        ("deg", None, "sin(a * pi / 180)", False),
        ("degC", "K", "a - b", False),
        ("°C", "degC", "abs(a - b) <= 1", False),
        ("N*m", "J", "a - b", False),
        ("Nm", "kg m² s^-2", "a - b", False),
        ("meter", "m", "a - b", False),
        ("Hz", "1/s", "a - b", False),
        ("m*rad/s", "m/s", "a - b", False),
        ("m^2", "m", "sqrt(abs(a)) - b", False),
        ("apples", "apples/s", "a - b * dt", False),
        ("m", None, "a + b", False),
    ],
)
def test_unit_mismatch(a, b, expr, is_wrong):
    assert (
        rules(spec(expr, {"a": {"unit": a}, "b": {"unit": b}}, environment={"dt": 0.1})) == ["unit-mismatch"] * is_wrong
    )


@pytest.mark.parametrize(
    "term", ["0 * x", "x - x", "x > 2", "max(x - 1, 0)", {"expr": "x", "weight": {"schedule": {0: 0, 1: 0}}}]
)
def test_dead_term(term):
    assert rules(spec(term, UNIT)) == ["dead-term"]
    assert rules(spec("x", UNIT, shaping={"off": {"expr": "x", "weight": 0, "range": [1, 2]}})) == []


@pytest.mark.parametrize(
    "keys", [{"parameters": {"k": 1}}, {"define": {"k": "x"}}, {"memory": {"k": {"update": "k + x"}}}]
)
def test_unused_definition(keys):
    assert (rules(spec("x", **keys)), rules(spec("k * x", **keys))) == (["unused-definition"], [])
    assert rules(spec("x", allow={"unused-definition": "Kept for later."}, **keys)) == []


GOAL = {"signals": {"d": {"range": [0, 5]}}, "endings": {"won": {"when": "d < 0.05", "outcome": "success"}}}
FALL = {"signals": UNIT, "endings": {"fell": {"when": "x < 0.2", "outcome": "failure"}}}


def horizon(steps):
    return {"max_steps": steps, "time_limit": "terminate"}


def test_hovering_is_worth_900():
    hovering = spec("10 if won else 9 * (d < 1)", **GOAL)
    finding = only_finding(hovering)
    assert (finding.rule, "returns 900;" in finding.message) == ("stalling-pays", True)
    last = play(hovering, **finding.witness)[-1]
    assert (last.total.item(), last.terminated.item()) == (9, False)


@pytest.mark.parametrize(
    ("term", "keys", "fires"),
    [
        ("10 * won + 9 * exp(-d)", {}, True),
        ("1000 * won + 9 * exp(-d)", {}, False),
        ("10 * won - d", {}, False),
        ("10 * won + prev(d) - d", {}, False),
        ("10 * won", {"shaping": {"p": {"potential": "-100 * d"}}}, False),
        ("2 if won else 1", {"gamma": 0.5}, False),
        ("10 if won else 1", {"gamma": 1, "environment": horizon(10)}, False),
        ("10 if won else 1", {"gamma": 1, "environment": horizon(11)}, True),
        ("-1 * won", {"gamma": "undiscounted"}, True),
        ("10 * won", {"shaping": {"s": {"expr": "1", "weight": {"schedule": {0: 9, 1: 0}}}}}, False),
        ("10 * won + 9 * (not seen)", {"memory": {"seen": {"update": "1"}}}, False),
        ("10 * won + 9 * seen", {"memory": {"seen": {"update": "seen or d < 1"}}}, True),
    ],
)
def test_stalling_pays(term, keys, fires):
    assert rules(spec(term, **GOAL, **keys)) == ["stalling-pays"] * fires


def test_a_rate_is_zero_in_a_steady_state():
    signals = {"d": {"range": [0, 5]}, "speed": {"range": [-1, 1], "rate_of": "d"}}
    assert rules(spec("10 * won - speed", signals, endings=GOAL["endings"])) == []


def test_living_is_worth_minus_100_and_dying_minus_6():
    finding = only_finding(spec("-1 - 5 * fell", **FALL))
    assert (finding.rule, "returns -6 " in finding.message, "at most -100" in finding.message) == (
        "dying-pays",
        True,
        True,
    )
    last = play(spec("-1 - 5 * fell", **FALL), **finding.witness)[-1]
    assert (last.total.item(), last.terminated.item()) == (-6, True)


@pytest.mark.parametrize(
    ("term", "keys", "fires"),
    [
        ("-1 - 200 * fell", {}, False),
        ("-1 - 99 * fell", {}, False),
        ("-1 - 5 * terminated", {}, True),
        ("-1 - x", {"gamma": "undiscounted"}, True),
        ("-x + 0.2", {}, True),
        ("1 - x", {}, False),
        ("-1 - 5 * fell", {"environment": horizon(5)}, False),
        ("-1 - 5 * fell", {"environment": horizon(50)}, True),
        ("-1 + 20 * won", {"endings": FALL["endings"] | {"won": {"when": "x > 0.9", "outcome": "success"}}}, False),
        ("-1", {"endings": None, "constraints": {"c": {"require": "x < 0.9", "on_violation": "terminate"}}}, True),
        ("-1", {"endings": None, "constraints": {"c": {"require": "x < 0.9", "on_violation": "report"}}}, False),
        ("-1", {"endings": {"fell": {"when": "terminated", "outcome": "failure"}}}, True),
        ("-1", {"endings": {"fell": {"when": "x > 2", "outcome": "failure"}}}, False),
    ],
)
def test_dying_pays(term, keys, fires):
    assert rules(spec(term, **FALL | keys)) == ["dying-pays"] * fires


@pytest.mark.parametrize(
    ("term", "keys", "fires"),
    [
        ("x", {}, True),
        ("x", {"gamma": 1}, True),
        ("x - prev(x)", {}, False),
        ("x", {"environment": horizon(9)}, False),
        ("x", {"gamma": "average"}, False),
    ],
)
def test_unbounded_return(term, keys, fires):
    keys = {"signals": UNIT, "endings": {"out": {"when": "x < 0.2"}}, "gamma": "undiscounted"} | keys
    assert rules(spec(term, **keys)) == ["unbounded-return"] * fires


@pytest.mark.parametrize("event", ["fell", "terminated"])
def test_a_clip_hides_a_termination_penalty(event):
    def falling(base, **term):
        return spec(base, **FALL, clip=[0, None], shaping={"end": {"expr": event, "weight": -1, **term}})

    finding = only_finding(falling("x"))
    assert (finding.rule, totals(falling("x"), **finding.witness)[-1]) == ("clip-hides-term", 0)
    assert rules(falling("x", after_clip=True)) == rules(falling("1 + x")) == []


@pytest.mark.parametrize(
    ("term", "keys", "fires"),
    [
        ("height", {}, True),
        ("height", {"shaping": {"p": {"potential": "x"}, "off": {"expr": "x", "weight": 0}}}, True),
        ("speed", {}, False),
        ("sum(pose)", {}, False),
        ("m", {"memory": {"m": {"update": "x"}}}, False),
        ("height", {"endings": {"out": {"when": "x > 3"}}}, False),
    ],
)
def test_blind_to_objective(term, keys, fires):
    signals = {
        "x": {"from": "obs[1]"},
        "speed": {"rate_of": "x"},
        "height": {"from": "obs[2]"},
        "pose": {"from": "obs[:2]", "shape": [2]},
    }
    objective = {"description": "", "metrics": {"far": {"expr": "x", "at_least": 1}, "unjudged": {"expr": "sum(pose)"}}}
    assert rules(spec(term, signals, objective=objective, **keys)) == ["blind-to-objective"] * fires


@pytest.mark.parametrize(
    ("gamma", "seconds", "fires"), [(0.99, 1, False), (0.999, 100, True), (0.99, 2.98, False), (0.99, 2.99, True)]
)
def test_short_horizon(gamma, seconds, fires):
    looking = {"return": {"kind": "discounted", "gamma": gamma, "lookahead": seconds}}
    assert rules(spec(environment={"dt": 0.01}, **looking)) == ["short-horizon"] * fires


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ({"steps": [{"x": 1, "repeat": 2}, {}], "expect": {"rewards": [1, 1, 1], "return": 1.75}}, None),
        ({"steps": [{"x": 1}], "expect": {"rewards": [1.01], "tolerance": 0.02}}, None),
        ({"steps": [{"x": 1}], "expect": {"rewards": [1.00001]}}, "on step 1 the reward is 1, not 1.00001"),
        ({"steps": [{"x": 1}], "expect": {"rewards": [1, 1]}}, "the example has 1 steps"),
        ({"steps": [{"x": 1}, {"x": 0.5}], "expect": {"terms": {"r": [1, 1]}}}, "on step 2 `r` is 0.5"),
        ({"steps": [{"x": 1, "repeat": 2}], "expect": {"return": 2}}, "the return is 1.5"),
        ({"steps": [{"x": 0}, {"x": 1}]}, "ended on step 1"),
        ({"steps": [{"x": 1, "truncated": True}, {}]}, "ended on step 1"),
        ({"steps": [{}]}, "reads `x`, which has no value"),
    ],
)
def test_examples(example, words):
    found = rewardkg.check(spec("x", **FALL, gamma=0.5, examples={"e": example})).findings
    assert [(finding.rule, words in finding.message) for finding in found] == [("example-failed", True)] * bool(words)


def test_preferences_leave_out_potentials_and_refuse_a_tie():
    examples = {
        name: {"start": {"x": 0}, "steps": [{"x": x}]} for name, x in {"high": 2, "low": 1, "also_low": 1}.items()
    }
    shaped = {"shaping": {"p": {"potential": "-100 * x"}}, "examples": examples}
    assert rules(spec(preferences=[["high", "low"]], **shaped)) == []
    assert rules(spec(preferences=[["low", "high"], ["low", "also_low"]], **shaped)) == ["preference-violated"] * 2


@pytest.mark.parametrize(
    ("potential", "fires"),
    [("prev(x)", True), ("d", True), ("terminated", True), ("k * x", True), ("r", True), ("m", False), ("x", False)],
)
def test_a_potential_reads_state_only(potential, fires):
    signals = {"x": {}, "action": {}, "r": {"from": "reward"}}
    keys = {"define": {"d": "action"}, "memory": {"m": {"update": "action"}}, "parameters": {"k": {"schedule": {0: 1}}}}
    assert (
        rules(spec("d + m + k", signals, shaping={"p": {"potential": potential}}, **keys))
        == ["potential-not-state-only"] * fires
    )


def test_all_findings_come_at_once_each_under_its_cause(tmp_path):
    (tmp_path / "r.yaml").write_text(
        HEADER.replace("0.99", "1.5")
        + """\
environment:
  signals: {x: {unit: m}, v: {unit: m/s}, fuel: {kind: cost}}
base:
  a: {expr: 2 * (x + v)}
  b: {expr: v ** 2, sign: penalty}
  c: {expr: 1 + sped}
  d: {expr: 1 - 2 * fuel}
  e\\1: {expr: 3 + log(x)}
shaping:
  p: {potential: x + prev(x)}
  e\\1: {expr: x}
"""
    )
    assert [(finding.rule, underlined(finding)) for finding in rewardkg.check(tmp_path / "r.yaml").findings] == [
        ("invalid-discount", "1.5"),
        ("unit-mismatch", "x + v"),
        ("wrong-sign", "penalty"),
        ("unknown-name", "sped"),
        ("unmapped-quantity", "fuel"),
        ("undefined-math", "log(x)"),
        ("potential-not-state-only", "prev(x)"),
        ("base-shaping-overlap", "e\\1"),
    ]


@pytest.mark.parametrize("name", bundled("reward"))
def test_a_bundled_reward_is_silent_unless_it_is_flawed_on_purpose(name):
    report = rewardkg.check(name)
    flaws = {"corridor-loop": ["reward-loop"], "quadruped-hack": ["blind-to-objective"]}
    assert ([finding.rule for finding in report.findings], report.notes) == (flaws.get(name, []), [])


def test_the_one_allowance_in_the_library_is_needed():
    assert rules(rewardkg.load("go1").model_copy(update={"allow": {}})) == ["clip-hides-term"]


def test_a_clipped_quotient_has_either_sign_where_its_divisor_reaches_zero():
    claimed = {"expr": "clip(1 / (x - 1), -5, 5)", "sign": "penalty"}
    findings = {f.rule: f for f in rewardkg.check(spec(claimed, {"x": {"range": [0, 1]}})).findings}
    assert "pays +5 when x = 1" in findings["wrong-sign"].message
    assert rules(spec(claimed, {"x": {"range": [0, 0.9]}})) == []


@pytest.mark.parametrize(("update", "fires"), [("m + k", True), ("m + other", True), ("m + x", False)])
def test_a_potential_cannot_read_a_schedule_through_memory(update, fires):
    reward = spec(
        "x + other",
        parameters={"k": {"schedule": {0: 0, 1: 1}}},
        memory={"m": {"update": update}, "other": {"update": "k * x"}},
        shaping={"p": {"potential": "m"}},
    )
    assert ("potential-not-state-only" in rules(reward)) == fires


@pytest.mark.parametrize(("second", "found"), [("speed >= 1", []), ("speed > 1", ["undefined-math"])])
def test_masks_that_cover_every_case_leave_no_zero_divisor(second, found):
    widths = {"speed": "norm(v)", "width": f"[0.1, 0.2] * (speed < 1) + [0.3, 0.6] * ({second})"}
    assert rules(spec("exp(-mean(v ** 2 / width ** 2))", {"v": {"shape": 2}}, define=widths)) == found
