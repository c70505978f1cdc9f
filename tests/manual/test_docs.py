import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from generate import regenerated
from pages import follow
from projects import edit
from ruamel.yaml import YAML
from support import ROOT
from teams import git

import rewardkg
from rewardkg.cli import app
from rewardkg.expr.nodes import FUNCTIONS
from rewardkg.library import bundled
from rewardkg.spec.fields import Model

PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in blocks(page, "python")], ids=lambda code: str(len(code))
)
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    exec(code, {})


@pytest.mark.slow
def test_the_readmes_story_runs_as_written(cli):
    shutil.copytree(ROOT / "examples/gymnasium-sb3", ".", dirs_exist_ok=True)
    assert "no-safety-constraint" in follow(ROOT / "README.md") and Path("report.html").exists()


def test_the_first_spec_of_the_format_page_is_sound(cli):
    Path("balance.reward.yaml").write_text(blocks("format.md", "yaml")[0])
    assert cli("check", "balance.reward.yaml", "--strict").code == 0


def test_links_lead_somewhere():
    links = [
        (path, *link) for path in PAGES.values() for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text())
    ]
    assert len(links) > 100
    for page, file, anchor in links:
        assert (target := page.parent / file if file else page).exists(), (page.name, file)
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page.name, anchor)


def test_every_key_function_and_bundled_reward_is_documented():
    keys = {field.alias or name for model in Model.__subclasses__() for name, field in model.model_fields.items()}
    for page, names in {
        "format.md": keys,
        "expressions.md": filter(str.isidentifier, FUNCTIONS),
        "training.md": bundled("reward"),
    }.items():
        assert (
            set(names) - set(re.findall(r"[\w-]+", " ".join(re.findall(r"`[^`\n]+`", PAGES[page].read_text()))))
            == set()
        )


def test_the_generated_parts_are_up_to_date():
    stale = [name for name, path in PAGES.items() if regenerated(path.read_text()) != path.read_text()]
    assert stale == [], "run `make docs`"


@pytest.mark.slow
def test_the_tutorial_runs_as_written(cli):
    """Training is cut to one rollout, so what the page says of verdicts is not held to here."""
    file, ran, shown = Path("car.reward.yaml"), None, 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGES["tutorial.md"].read_text(), re.DOTALL):
        lines = block.splitlines()
        if language == "yaml":
            file.write_text(block)
        elif language == "diff":
            old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] == mark) for mark in "-+")
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
        elif language == "sh":
            for line in lines:
                ran = cli(*shlex.split(re.sub(r"--steps \d+", "--steps 1", line), comments=True)[1:])
                assert ran.code == (0 if shown else 1), ran
        elif language == "text":
            assert set(lines) <= set(ran.out.splitlines())
            shown += 1
    assert shown == 3 and Path("report.html").exists()


def run_commands(cli, block):
    results = []
    for line in block.splitlines():
        command, _, target = line.partition("#")[0].partition(" > ")
        results.append(cli(*shlex.split(command)[1:]))
        if target:
            Path(target.strip()).write_text(results[-1].out)
    return results


@pytest.mark.slow
def test_the_stable_baselines3_page_leads_from_import_to_a_verdict(cli):
    file, printed = Path("my.reward.yaml"), ""
    for language, block in re.findall(r"```(\w+).*\n((?s:.*?))```", PAGES["stable-baselines3.md"].read_text()):
        if language == "yaml":
            file.write_text(re.sub(r"(?m)^objective:\n(  .*\n)+", block, file.read_text()))
        elif language == "python":
            exec(block, {})
        else:
            results = run_commands(cli, block)
            assert [ran.code for ran in results] == [0] * len(results), results
            printed += "".join(ran.out for ran in results)
    assert all(words in printed for words in ("no findings", "Result: none-found", "Verdict: met", "report.html"))


@pytest.mark.slow
def test_the_hack_is_found_and_repaired_as_its_page_says(cli):
    assert [ran.code for ran in run_commands(cli, blocks("probing.md", "sh")[0])] == [0, 1, 0, 0]
    assert rewardkg.load("walk.reward.yaml").shaping["effort"].weight > -1


@pytest.mark.parametrize(
    ("page", "codes"),
    [("ci.md", [0, 1]), ("importing.md", [0, 0]), ("ontology.md", [0, 0])],
)
def test_the_commands_of_a_page_run(cli, page, codes):
    block = "".join(line for line in blocks(page, "sh")[0].splitlines(True) if line.startswith("rewardkg"))
    assert [ran.code for ran in run_commands(cli, block)] == codes


def test_the_objective_on_the_mjlab_page_fits_the_imported_task():
    imported = rewardkg.load(ROOT / "benchmarks/mutants/mjlab-velocity-flat-unitree-go1.reward.yaml").model_dump()
    assert rewardkg.check(rewardkg.RewardSpec(**imported | YAML().load(blocks("mjlab.md", "yaml")[0]))).findings == []


def test_every_command_in_the_manual_has_its_flags():
    commands = typer.main.get_command(app).commands
    texts = [path.read_text() for path in PAGES.values()]
    calls = [call for text in texts for call in re.findall(r"(?m)(?:^|`|run: )rewardkg ([a-z]+)([^`#\n]*)", text)]
    assert len(calls) > 40
    for name, rest in calls:
        assert set(re.findall(r" (--?[a-z]+)", rest)) <= {flag for one in commands[name].params for flag in one.opts}


@pytest.mark.slow
def test_a_pull_request_that_changes_only_python_gets_what_its_page_shows(cart):
    git("init")
    git("add", ".")
    git("-c", "user.name=me", "-c", "user.email=me@example.org", "commit", "-m", "First")
    edit("cart.py", *(line[1:] for line in blocks("ci.md", "diff")[0].splitlines()))

    def job(steps):
        commands = (step["run"].partition(" >>")[0] for step in steps if step.get("run", "").startswith("rewardkg"))
        return [cart(*shlex.split(command.replace("$BASE", "HEAD"))[1:]) for command in commands]

    plain, meaning = (YAML().load(block) for block in blocks("ci.md", "yaml")[:2])
    assert [(ran.code, "stale-import" in ran.out) for ran in job(plain["jobs"]["check"]["steps"])] == [(1, True)] * 2
    synced, annotated, summary = job(meaning["meaning"]["steps"])
    assert (synced.code, annotated.code, "::warning file=cart.py,line=34," in annotated.out) == (0, 1, True)
    assert [line for line in blocks("ci.md", "text")[0].splitlines() if line not in summary.out] == []
