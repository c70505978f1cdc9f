"""The report, in a real browser that is offline."""

import dataclasses
import io
import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import stores
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from stores import made_up, record, walk
from support import ROOT, skip_unless

import rewardkg
from rewardkg.returns.estimate import Estimate
from rewardkg.store.probes import add_probe, probes_of
from rewardkg.store.runs import add_run
from rewardkg.store.store import open_store

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "</script></title><img src=x onerror=document.title=1><script>document.title=2</script>{{ 7 * 7 }} $\\x$"


@pytest.fixture
def browse():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    skip_unless(program, "there is no Chromium on the PATH to look at the report with")
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=program, args=QUIET), []

        def open_page(width=1280, **options):
            page = browser.new_page(offline=True, viewport={"width": width, "height": 900}, **options)
            page.on("pageerror", faults.append)
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(("data:", address)) or faults.append(request.url))
            page.goto(address := Path("report.html").absolute().as_uri())
            return page

        yield open_page
        browser.close()
    assert faults == []


@pytest.mark.slow
def test_the_robot_moves_and_the_figures_are_the_runs(cli, browse):
    run = json.loads(cli("train", "hopper-v5", "--steps", 1, "--format", "json").out)
    assert cli("report", run["run"]).out == "The report: report.html\n"
    page = browse()
    expect(page.locator("h2 .chip")).to_have_text(run["verdict"])
    expect(page.locator("figcaption")).to_have_text(
        ["What it does", "Reward, per step", "Metric distance, in each episode"]
    )
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 2
    expect(page.locator("tr", has_text="at least 10")).to_contain_text(f"{run['metrics']['distance']['mean']:.4g}")
    expect(page.locator("tr", has_text="healthy")).to_contain_text(f"{run['shares']['healthy']:.1%}")

    expect(page.locator("output")).not_to_contain_text("0.00 s")
    slider, pictures = page.locator("input"), set()
    for frame in ("0", slider.get_attribute("max"), "0"):
        slider.fill(frame)
        pictures.add(page.locator("canvas").evaluate("canvas => canvas.toDataURL()"))
    expect(page.locator("button")).to_have_text("Play")
    assert len(pictures) == 2
    expect(browse(reduced_motion="reduce").locator("button")).to_have_text("Play")
    assert browse(width=380).evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.slow
def test_the_lineage_has_its_changes_findings_verdicts_and_comparisons(cli, browse):
    stores.build(None)
    stores.build_comparison(None)
    cli("report", "walk@2.0.0")
    page = browse()
    rows = [re.split(r"\s*\t\s*", row.strip()) for row in page.locator(".lineage tr").all_inner_texts()]
    assert [row[0].split(",")[0] for row in rows] == ["Version", "1.0.0", "2.0.0", "2.1.0", "2.1.0", "10.0.0"]
    assert rows[2][1:] == ["base terms, shaping terms", "It never walked.", "4 missed 2 met", "medium"]
    expect(page.locator("#walk-1")).to_contain_text("blind-to-objective")
    expect(page.locator("#walk-1 .exploited")).to_contain_text("tall")
    expect(page.locator("#walk-3 .changes")).to_contain_text("-0.5")
    expect(page.locator(".comparison h2")).to_have_text("light is best")
    expect(page.locator(".comparison p").first).to_contain_text(re.compile(r"at least 4[^!]*4 runs[^!]*on 2 episodes"))
    expect(page.locator("#walk-1 .formula")).to_have_text("tall = 10 * height (base)")
    expect(page.locator("#walk-3 .formula")).to_contain_text("effort = -0.5 * (action ** 2)")


def crowded_store():
    """A probe, outside runs and a comparison; and two versions of twenty terms, whose sizes span twelve decades."""
    store = open_store(shutil.copytree(ROOT / "tests/data/store-2", Path("reward-store")))
    terms = {f"a_rather_long_term_name_{i}": {"expr": f"(height - {i}) ** 2", "weight": -(4.0**-i)} for i in range(19)}
    objective = {"description": "Run.", "metrics": walk().objective.metrics}
    for reward in (
        walk(shaping=terms),
        walk("2.0.0", "1.0.0", shaping=dict(reversed(terms.items())), objective=objective),
    ):
        rewardkg.publish(reward, store)
        run = made_up(reward, reward.version[0], shaping=-4.0, verdict="unsafe")
        run.trained.violations["gentle"] = Estimate(3.0, 2.0, 4.0, 2)
        curve = [
            {"steps": 100 * t, "step/paid": t, "terms/forward": t}
            | {f"terms/{name}": term["weight"] * (2 + np.sin(t)) for name, term in terms.items()}
            for t in range(1, 11)
        ]
        add_run(
            store, dataclasses.replace(run, version=store.keep_version(reward)), {"curve": json.dumps(curve).encode()}
        )


def brightness(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("L"))


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.slow
def test_a_crowded_report_can_be_read(cli, browse, width, theme):
    crowded_store()
    cli("report")
    page = browse(width, color_scheme=theme)
    assert page.locator("nav a").all_inner_texts() == ["pole", "walk"]
    for words in ("exploit found", "trainer by hand", "The policy breaks a constraint."):
        expect(page.locator("body")).to_contain_text(words)
    assert [page.locator(f"#walk-{n} .objective").inner_text()[11:] for n in (1, 2)] == ["Walk.", "Run."]
    expect(page.locator("#walk-1 tr", has_text="name_3")).to_contain_text("\N{MINUS SIGN}1.5%")

    outside = "all => all.filter(one => one.getBoundingClientRect().right > innerWidth).map(one => one.outerHTML)"
    assert page.locator("td, .chip, figure, code").evaluate_all(outside) == []
    label = page.locator("#walk-1 .figures td").nth(1).evaluate("td => getComputedStyle(td, '::before').content")
    assert ("policy" in label) == (width == 390)

    drawn = (
        "all => all.map(line => [line.closest('figure').querySelector('b').innerText, getComputedStyle(line).stroke])"
    )
    first, second = (dict(page.locator(f"#walk-{n} polyline").evaluate_all(drawn)) for n in (1, 2))
    assert first == second and len(set(first.values())) == 20
    assert min(page.locator("#walk-1 polyline").evaluate_all("all => all.map(line => line.getBBox().height)")) > 25

    # The lowest part of a chart holds only the label of its axis.
    axis = brightness(page.locator("#walk-1 img").first)[-22:]
    assert (np.median(axis) < 60) == (theme == "dark") and np.ptp(axis) > 120


@pytest.mark.slow
def test_the_player_holds_slows_and_measures_the_robot_alone(cli, browse):
    """A rail that stays put, and a cart that goes 0.125 m."""
    frames = [[-1000, 0, 0, 1000, 0, 0, x, 0, 0, x, 0, 100] for x in range(0, 126, 5)]
    poses = json.dumps({"seconds_a_frame": 0.04, "radii": [20, 50], "frames": frames}).encode()
    store = open_store(None)
    add_run(store, dataclasses.replace(made_up(walk()), version=store.keep_version(walk())), {"poses": poses})
    cli("report")
    page = browse(390)
    slider = page.locator("input")
    assert page.locator("select").input_value() == "0.25"
    assert min(one.bounding_box()["height"] for one in page.locator(".controls > *").all()) >= 44
    slider.hover()
    page.mouse.down()
    held = slider.input_value()
    page.wait_for_timeout(500)
    assert (slider.input_value(), page.locator("button").inner_text()) == (held, "Play")
    page.mouse.up()
    slider.fill("25")
    expect(page.locator("output")).to_have_text("At 1.00 s: 0.13 m from where it started")


@pytest.mark.slow
def test_text_from_a_spec_stays_text(cli, browse):
    name = "</td><b>x</b>$\\y$"
    keys = {
        "objective": {"description": HOSTILE, "metrics": {name: {"expr": "x", "at_least": 4}}},
        "base": {name: {"expr": "height"}},
        "allow": {"blind-to-objective": HOSTILE},
    }
    rewardkg.publish(walk(**keys))
    rewardkg.publish(
        revised := walk("2.0.0", "1.0.0", HOSTILE, evidence=[HOSTILE], **keys | {"base": {name + "`": {"expr": "x"}}})
    )
    record(None, revised, overrides=(HOSTILE,), remarks=(HOSTILE,))
    cli("report")
    page = browse()
    assert (page.title(), page.locator("script").count(), page.locator("img[src=x], td b").count()) == (
        "Reward report: walk",
        1,
        0,
    )
    assert page.locator("body").inner_text().count(HOSTILE) == 8
    expect(page.locator("figcaption").nth(1)).to_have_text(f"Metric {name}, in each episode")


def test_the_poses_are_the_robots_own(cli):
    run = json.loads(cli("train", "quadruped-shaped", "--steps", 1, "--episodes", 2, "--format", "json").out)
    poses = json.loads(Path(f"reward-store/poses/{run['run']}.json").read_text())
    assert (poses["seconds_a_frame"], len(poses["frames"]), poses["radii"]) == (0.04, 250, [18, 18, 22] * 4)
    heights = poses["frames"][-1][2::3]
    assert [heights[6 * leg + 4] for leg in range(4)] == pytest.approx([22] * 4, abs=2)  # feet on the floor
    assert sorted(heights[24:]) == pytest.approx([250 - 35] * 4 + [250 + 35] * 4, abs=6)  # the torso
    assert poses["base"][-1] == pytest.approx(np.reshape(poses["frames"][-1], (-1, 3))[24:].mean(0), abs=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["wakl"], "did you mean `walk`"),
        (["-o", "walk.yaml"], "*.html"),
        (["-o", "no/r.html"], "folder does not exist"),
    ],
)
def test_a_wrong_call_is_named(cli, arguments, words):
    assert "no reward in reward-store" in cli("report").err
    record(None, walk())
    ran = cli("report", *arguments)
    assert (ran.code, words in ran.err, [path.name for path in Path().iterdir()]) == (2, True, ["reward-store"])


@pytest.mark.slow
def test_each_chart_has_a_scale_a_key_and_the_target_and_the_summary_says_what_is_next(cli, browse):
    shutil.copytree(ROOT / "tests/data/store-3", "reward-store")
    plain = rewardkg.query("alarms")[0]["run"]
    cli("report", "trolley", plain)
    page = browse()
    expect(page.locator(".next")).to_contain_text("repair the weights")
    expect(page.locator(".lineage")).to_contain_text("weight effort: -30 -> -3")
    key = page.locator("figure", has_text="Metric miss, per episode").locator(".key span").all_inner_texts()
    assert key == ["in training", "held-out episodes", "other runs", "target"]
    effort = [row["terms/effort"] for row in json.loads(Path(f"reward-store/curves/{plain}.json").read_text())]
    scale = page.locator(".terms figure", has_text="effort").locator(".scale span, .steps span").all_inner_texts()
    assert scale == [f"{max(effort):.3g}", f"{min(effort):.3g}", "2,048", "100,352 steps"]
    page.emulate_media(media="print")
    assert page.locator(".bar").first.evaluate("bar => getComputedStyle(bar).printColorAdjust") == "exact"


@pytest.mark.slow
def test_a_probes_robots_share_one_clock_and_its_table_has_the_differences(cli, browse):
    store = open_store(shutil.copytree(ROOT / "tests/data/store-2", Path("reward-store")))
    frames = [[x, 0, 0, x, 0, 100] for x in range(10)]
    files = {
        f"{side}.json": json.dumps({"seconds_a_frame": 0.04, "radii": [20], "frames": frames[:count]}).encode()
        for side, count in (("good", 10), ("bad", 4))
    }
    add_probe(store, dataclasses.replace(probes_of(store)[0], id="p1", started=datetime.now(UTC)), files)
    cli("report")
    page = browse()
    probe = page.locator(".probe").first
    for frame, times in (("2", ["At 0.08 s"] * 2), ("9", ["At 0.36 s", "Ended at 0.12 s"])):
        probe.locator("input").fill(frame)
        assert [text.partition(":")[0] for text in probe.locator("output").all_inner_texts()] == times
    assert (probe.locator("canvas").count(), probe.locator("input").count()) == (2, 1)
    name, good, bad, gained = probe.locator(".exploited td").all_inner_texts()
    assert "exploited" in name and float(gained) == pytest.approx(float(bad) - float(good), rel=0.01)
    expect(page.locator(".comparison a").first).to_have_attribute("href", re.compile(r"#pole-\d"))


def test_small_figures_and_parameters_read_as_a_reader_expects(cli):
    reward = walk(parameters={"width": 0.25}, shaping={"tiny": {"expr": "height / width"}})
    store, run = open_store(None), made_up(reward, verdict="unsafe")
    run.trained.violations["gentle"], run.trained.shares["tiny"] = Estimate(122.0, -332.0, 576.0, 2), 1e-4
    add_run(store, dataclasses.replace(run, version=store.keep_version(reward)), {})
    page = rewardkg.report().read_text()
    assert "[0, 576]" in page and "&lt;0.1%" in page and "width = <code>0.25</code>" in page
