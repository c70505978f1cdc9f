"""Faults from real projects, in specs that claim nothing; and their sound twins, on which the checker is silent."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT, only_finding, play, rules, spec, underlined

import rewardkg
from rewardkg.replay import replay

CASES = ROOT / "tests" / "data" / "cases"
IMPORTED = sorted((ROOT / "benchmarks" / "mutants").glob("*.reward.yaml"))


def case(name, *replacements):
    text = (CASES / f"{name}.reward.yaml").read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    Path("case.reward.yaml").write_text(text)
    return "case.reward.yaml"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", [CASES / "go1-flat.reward.yaml", *CASES.glob("*-fixed.*")], ids=lambda path: path.name)
def test_a_sound_reward_gets_no_finding_and_no_doubt(path):
    report = rewardkg.check(path)
    assert (report.findings, [note for note in report.notes if "that is sound if" not in note]) == ([], [])


@pytest.mark.parametrize("path", IMPORTED, ids=lambda path: path.name)
def test_an_imported_task_gets_no_finding(path):
    assert rules(path) == []


LINEAR, ANGULAR = '/ 0.25)", weight: 2', '/ 0.5)", weight: 2'


@pytest.mark.parametrize(
    ("name", "replacements", "expected"),
    [
        ("paid-crash", (), ["dying-pays", "pays-on-failure"]),
        ("paid-crash", ("weight: 500", "weight: -500"), []),
        ("battery-faulty", (), ["objective-unpaid"]),
        ("pasted-term-faulty", (), ["duplicate-term"]),
        ("wipe-mode-faulty", (), ["dead-term"]),
        ("crash-speed-faulty", ("sign: penalty", "falls_with: speed"), ["wrong-direction"]),
        ("crash-speed-fixed", ("sign: penalty", "falls_with: speed"), []),
        ("go1-flat", ("exp(-(sum(", "exp((sum("), ["opposes-objective", "unbounded-bonus"]),
        ("go1-flat", ("(command[:2] - lin_vel[:2]) ** 2", "(command[:2] + lin_vel[:2]) ** 2"), ["opposes-objective"]),
        ("go1-flat", (LINEAR, LINEAR[:-1] + "0"), ["objective-unpaid"]),
        ("go1-flat", (LINEAR, LINEAR[:-1] + "0", ANGULAR, ANGULAR[:-1] + "0"), ["objective-unpaid"] * 2),
        ("go1-flat", ("((command[2] - ang_vel[2])", "((command[2] - ang_vel[1])"), ["objective-unpaid"]),
        ("go1-flat", ("weight: -0.1, per: second", "weight: -0.1"), ["mixed-timebase"]),
        ("go1-flat", ("/ 0.25)", "/ 0.0025)"), ["flat-at-target"]),
        ("go1-flat", ("/ 0.25)", "/ 25)"), ["flat-at-target"]),
        ("go1-flat", ("weight: -0.1, per: second, sign: penalty", "weight: 0.1, per: second"), ["unbounded-bonus"]),
        ("go1-flat", ("weight: 1, per: second, sign: bonus", "weight: -1, per: second"), ["inverted-term"]),
    ],
)
def test_the_fault_is_found_by_its_rule(name, replacements, expected):
    assert rules(case(name, *replacements)) == expected


def test_the_messages_name_the_cause():
    assert "measured on `delivered`" in only_finding(case("battery-faulty")).message
    assert "`track_linear_velocity` reads it" in only_finding(case("go1-flat", LINEAR, LINEAR[:-1] + "0")).help
    report = rewardkg.check(case("pasted-term-faulty"))
    assert report.findings[0].message == "`stance_width` is always 1.875 times `hip_roll`"
    assert report.notes[0].startswith("`foot_y` is never read")


def on_log(source, log):
    return {finding.rule for finding in replay(source, log).findings}


def test_faults_that_only_a_log_shows():
    assert "constant-term" in on_log(case("scanner-faulty"), CASES / "scanner.csv")
    assert on_log(case("lap-fixed"), CASES / "lap.csv") == {"ending-as-timeout", "dominant-term"}


def test_living_costs_when_a_penalty_is_a_hundred_times_too_heavy():
    signals = rewardkg.load(case("go1-flat")).environment.signals
    random, columns = np.random.default_rng(0), {"episode": np.arange(400) // 100}
    for name, signal in signals.items():
        for i in range(int(np.prod(signal.shape))):
            rest = {"quat": i == 0, "limits": 3 * (-1) ** (i + 1)}.get(name, 0)
            columns[f"{name}_{i}"] = rest + random.normal(0, 0.3 if name == "action" else 0.02, 400)
    np.savetxt("log.csv", np.array(list(columns.values())).T, "%.6g", ",", header=",".join(columns), comments="")
    assert "living-costs" not in on_log(case("go1-flat"), "log.csv")
    heavy = replay(case("go1-flat", "weight: -0.1,", "weight: -10,"), "log.csv").findings
    (finding,) = [finding for finding in heavy if finding.rule == "living-costs"]
    assert finding.message.startswith("4 of 4 episodes") and "`action_rate_l2` costs most" in finding.message


def aiming(terms, metrics, signals, **keys):
    base = {name: {"expr": expr, "weight": weight} for name, (expr, weight) in terms.items()}
    return spec(signals=signals, base=base, objective={"description": "Aim.", "metrics": metrics}, **keys)


RUNNING = {"x": {}, "v": {"rate_of": "x"}}
FAR = {"far": {"expr": "x - prev(x)", "at_least": 4}}
CLOCK = {"environment": {"dt": 0.02, "max_steps": 500, "time_limit": "truncate"}}
PLANE = {name: {"shape": [2]} for name in ("position", "goal", "velocity")}
NEAR = {"gap": {"expr": "norm(goal - position)", "over": "last", "at_most": 0.05}}


@pytest.mark.parametrize(
    "reward",
    [
        aiming({"cruise": ("exp(-(v - 1) ** 2)", 1)}, FAR, RUNNING, **CLOCK),  # overshooting pays less
        aiming({"forward": ("v", 1), "drag": ("max(v, 0)", -0.1)}, FAR, RUNNING, **CLOCK),
        aiming({"forward": ("v", 1)}, FAR | {"top": {"expr": "v", "over": "max", "at_most": 2}}, RUNNING, **CLOCK),
        aiming({"toward": ("dot(velocity, goal - position) / (norm(goal - position) + 1)", 1)}, NEAR, PLANE),
        aiming({"there": ("norm(goal - position) < 0.05", 1)}, NEAR, PLANE),
        aiming(
            {n: (f"exp(-norm(goal - position) / {w})", 1) for n, w in (("coarse", 0.5), ("fine", 0.002))}, NEAR, PLANE
        ),
        aiming({"go": ("velocity[0]", 1), "obstacle": ("exp(-norm(goal - position))", -1)}, {}, PLANE),
        aiming({"go": ("velocity[0]", 1), "collision": ("norm(goal - position) < 0.1", -1)}, {}, PLANE),
        aiming({"go": ("v", 1), "torque": ("exp(-action ** 2)", 0.1)}, {}, RUNNING | {"action": {}}),
        aiming({"go": ("v", 1), "upright": ("gravity[2]", -1)}, FAR, RUNNING | {"gravity": {"shape": [3]}}),
    ],
)
def test_ordinary_designs_are_left_alone(reward):
    assert rules(reward) == []


@pytest.mark.parametrize("term", ["-v", "abs(v)", "prev(x) - x", "v < 0.4"])
def test_a_term_that_pays_for_going_backwards(term):
    assert rules(aiming({"forward": (term, 1)}, FAR, RUNNING, **CLOCK)) == ["opposes-objective"]


CRASH = {"crash": {"when": "x > 1", "outcome": "failure"}}


@pytest.mark.parametrize(
    ("terms", "fires"),
    [
        ({"end": "5 * terminated"}, True),
        ({"alive": "-(not crash)"}, True),
        ({"cost": "0 if crash else -1", "fine": "-10 * crash"}, False),
        ({"go": "0 if crash else y"}, False),
        ({"far": "x"}, False),  # more near the edge, but not because of it
    ],
)
def test_pays_on_failure(terms, fires):
    reward = spec(signals={"x": {}, "y": {}}, endings=CRASH, base={name: {"expr": one} for name, one in terms.items()})
    assert ("pays-on-failure" in rules(reward)) == fires


def test_a_success_that_may_coincide_with_a_failure_does_not_hide_stalling():
    endings = CRASH | {"won": {"when": "y > 0.9", "outcome": "success"}}
    base = {"near": {"expr": "y"}, "wreck": {"expr": "crash * won", "weight": 1000}}
    assert "stalling-pays" in rules(spec(signals={"x": {}, "y": {"range": [0, 1]}}, endings=endings, base=base))


@pytest.mark.parametrize(
    ("term", "signals", "endings", "cause"),
    [
        ({"expr": "x", "weight": -1}, {"x": {}}, CRASH, "`r` has no upper bound"),
        ({"expr": "x ** 2", "weight": -1}, {"x": {}}, CRASH, "a failure costs nothing"),
        ("own", {"x": {}, "own": {"from": "reward"}}, CRASH, "simulator's own reward"),
        ("-1", {"x": {}}, {"edge": {"when": "x > 1"}}, "`edge` has no `outcome`"),
    ],
)
def test_where_dying_pays_cannot_run_a_note_says_why(term, signals, endings, cause):
    (note,) = rewardkg.check(spec(term, signals, endings=endings)).notes
    assert note.startswith("`dying-pays`") and cause in note


FRAMED = {"v_w": ("world", 3), "v_b": ("body", 3), "q": ("world", 4), "command": (None, 3)}


@pytest.mark.parametrize(
    ("vector", "fires"),
    [
        ("v_w - v_b", True),
        ("2 * prev(v_w)[:2] > v_b[:2]", True),
        ("dot(v_w, v_b)", True),
        ("quat_rotate(q, v_b) - v_b", True),
        ("quat_rotate_inverse(yaw_quat(q), v_w) - v_w", True),
        ("quat_rotate_inverse(q, v_b)", True),
        ("quat_rotate_inverse(q, v_w) - v_b + command", False),
        ("quat_rotate(q, v_b) - v_w", False),
        ("norm(v_w) - norm(v_b) + v_w[2] ** 2 + v_b[0] ** 2", False),
        ("v_b + 2 * cross(q[1:], cross(q[1:], v_b) + q[0] * v_b) - v_w", False),
    ],
)
def test_frames(vector, fires):
    signals = {name: {"frame": frame, "shape": [size]} for name, (frame, size) in FRAMED.items()}
    assert rules(spec("exp(-norm(part))", signals, define={"part": vector})) == ["frame-mismatch"] * fires


def test_import_takes_frames_from_names():
    signals = rewardkg.load(next(path for path in IMPORTED if "flat-unitree-go1" in path.name)).environment.signals
    assert [signals[name].frame for name in ("root_link_lin_vel_b", "site_lin_vel_w", "command")] == [
        "body",
        "world",
        None,
    ]


@pytest.mark.parametrize(
    ("first", "second", "match"),
    [
        ("m/s2", "m/s^2", True),
        ("m s-2", "m/s^2", True),
        ("Ohm", "ohm", True),
        ("kOhm", "V/mA", True),
        ("mNm", "mN*m", True),
        ("Hz", "1/s", True),
        ("m/s2", "m/s", False),
        ("mNm", "Nm", False),
        ("Hz", "rad/s", False),
        ("dBm", "mW", False),
    ],
)
def test_units_as_people_write_them(first, second, match):
    assert rules(spec("a - b", {"a": {"unit": first}, "b": {"unit": second}})) == ([] if match else ["unit-mismatch"])


def test_a_wrong_direction_shows_two_steps_and_points_at_the_claim():
    finding = only_finding(case("crash-speed-faulty", "sign: penalty", "falls_with: speed"))
    slower, faster = (one["steps"][-1] for one in (finding.other_witness, finding.witness))
    assert underlined(finding) == "speed" and slower["speed"] < faster["speed"] and slower["offset"] == faster["offset"]
    paid = [play(case("crash-speed-faulty"), step, [step])[0].terms["crash"].item() for step in (slower, faster)]
    assert paid == [-12 + step["speed"] / 4 for step in (slower, faster)]
