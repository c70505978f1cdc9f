"""The report, in a real browser that is offline."""

import json
import re
import shutil
from pathlib import Path

import pytest
import stores
from playwright.sync_api import expect, sync_playwright
from stores import record, walk
from support import skip_unless

import rewardkg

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


def test_the_robot_moves_and_the_figures_are_the_runs(cli, browse):
    run = json.loads(cli("train", "hopper-v5", "--steps", 1, "--format", "json").out)
    assert cli("report", run["run"]).out == "The report: report.html\n"
    page = browse()
    expect(page.locator("h2 .chip")).to_have_text(run["verdict"])
    expect(page.locator("figcaption")).to_have_text(
        ["What it does", "Paid, a step", "Meant: distance, a step", "Terms, a step"]
    )
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 3
    expect(page.locator("tr", has_text="at least 10")).to_contain_text(f"{run['metrics']['distance']['mean']:.4g}")
    expect(page.locator("tr", has_text="healthy")).to_contain_text(f"{run['shares']['healthy']:.1%}")

    expect(page.locator("output")).not_to_contain_text("0.0 s")
    slider, pictures = page.locator("input"), set()
    for frame in ("0", slider.get_attribute("max"), "0"):
        slider.fill(frame)
        pictures.add(page.locator("canvas").evaluate("canvas => canvas.toDataURL()"))
    expect(page.locator("button")).to_have_text("Play")
    assert len(pictures) == 2
    expect(browse(reduced_motion="reduce").locator("button")).to_have_text("Play")
    assert browse(width=380).evaluate("document.documentElement.scrollWidth") <= 380


def test_the_lineage_has_its_changes_findings_verdicts_and_comparisons(cli, browse):
    stores.build(None)
    stores.build_comparison(None)
    cli("report", "walk@2.0.0")
    page = browse()
    rows = [re.split(r"\s*\t\s*", row.strip()) for row in page.locator(".lineage tr").all_inner_texts()]
    assert [row[0].split(",")[0] for row in rows] == ["Version", "1.0.0", "2.0.0", "2.1.0", "2.1.0", "10.0.0"]
    assert rows[2][1:] == ["objective", "It never walked.", "4 missed 2 met", "medium"]
    expect(page.locator("#walk-1")).to_contain_text("blind-to-objective")
    expect(page.locator("#walk-1 .exploited")).to_contain_text("tall")
    expect(page.locator("#walk-3 .changes")).to_contain_text("-0.5")
    expect(page.locator(".comparison")).to_contain_text("light beats heavy")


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
    assert page.locator("body").inner_text().count(HOSTILE) == 7
    expect(page.locator("figcaption").nth(1)).to_have_text(f"Meant: {name}, a step")


def test_the_poses_are_the_robots_own(cli):
    run = json.loads(cli("train", "quadruped-shaped", "--steps", 1, "--episodes", 2, "--format", "json").out)
    poses = json.loads(Path(f"reward-store/poses/{run['run']}.json").read_text())
    assert (poses["seconds_a_frame"], len(poses["frames"]), poses["radii"]) == (0.04, 250, [18, 18, 22] * 4)
    heights = poses["frames"][-1][2::3]
    assert [heights[6 * leg + 4] for leg in range(4)] == pytest.approx([22] * 4, abs=2)  # feet on the floor
    assert sorted(heights[24:]) == pytest.approx([250 - 35] * 4 + [250 + 35] * 4, abs=6)  # the torso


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
