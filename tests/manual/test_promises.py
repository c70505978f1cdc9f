"""A program that follows a released manual keeps working."""

import ast
import functools
import importlib
import inspect
import json
import re
from pathlib import Path

import pyoxigraph
import pytest
import stores
import typer
from generate import choices
from slider import sliding
from support import ROOT

import rewardkg
from rewardkg import ontology
from rewardkg.cli import app, comparison_output, training_output
from rewardkg.expr.nodes import FUNCTIONS
from rewardkg.graph.vocabulary import declared_terms
from rewardkg.library import bundled
from rewardkg.store.queries import PREFIXES
from rewardkg.store.store import open_store
from rewardkg.validators.rules import all_rules
from rewardkg.verdicts.confidence import confidence

MANUAL = (ROOT / "tests" / "data" / "manual-0.2.0.md").read_text()
PROMISED = ROOT / "tests" / "data" / "promised-names.txt"  # what the manual promises, and does not list
# What was changed on purpose, each with its row under "Upgrading" in the changelog.
CHANGED_DEFAULTS = {("probe", "steps"), ("tune", "steps")}
REMOVED_FLAGS = {"--learning-rate"}
NAMED = ("metrics", "terms", "violations", "shares", "by_episode", "signals", "causes", "weights", "changed")


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), ids=lambda code: str(len(code)))
def test_its_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    exec(code, {})


def found(name):
    if name.startswith("integrations."):
        importlib.import_module(f"rewardkg.{name.rpartition('.')[0]}")
    return functools.reduce(getattr, name.split("."), rewardkg)


def assert_takes(function, written):
    """Each parameter is where it was, with the default that it had."""
    then = ast.parse(f"def f({written}): pass").body[0].args
    now = {name: one for name, one in inspect.signature(function).parameters.items() if name != "self"}
    assert list(now)[: len(then.args)] == [one.arg for one in then.args]
    defaults = [
        *zip(then.args[::-1], then.defaults[::-1], strict=False),
        *zip(then.kwonlyargs, then.kw_defaults, strict=True),
    ]
    for one, default in defaults:
        if (function.__name__, one.arg) not in CHANGED_DEFAULTS:
            assert default is None or now[one.arg].default == ast.literal_eval(default), (function, one.arg)


def section(name):
    return MANUAL.partition(f"generated: {name} ")[2].partition("<!-- end")[0]


def test_its_functions_and_classes_are_as_it_listed_them():
    functions = re.findall(r"(?m)^\| `([\w.]+)\((.*?)\)` \|", section("functions"))
    for name, written in functions:
        assert_takes(found(name), written)
    classes = re.findall(r"(?m)^\| `([\w.]+)` \|([^|]*)\|", section("classes"))
    for name, members in classes:
        kind = found(name)
        for member, written in re.findall(r"`(\w+)(?:\((.*?)\))?`", members):
            assert member in getattr(kind, "__dataclass_fields__", ()) or hasattr(kind, member), (name, member)
            if written:
                assert_takes(getattr(kind, member), written)
    others = re.findall(r"`([A-Z]\w+)`(?:,| \||\n)", section("models") + section("errors"))
    assert all(map(found, others)) and min(len(functions), len(classes), len(others)) > 15


def test_its_commands_keep_their_flags_and_choices():
    commands = typer.main.get_command(app).commands
    listed = re.findall(r"(?s)### `(\w+)`(.*?)(?=###|\Z)", section("commands"))
    for name, table in listed:
        options = {flag: one for one in commands[name].params for flag in one.opts}
        for flags, value in re.findall(r"(?m)^\| `(-[^ `,]+(?:, -[^ `,]+)*) ?([^`]*)`", table):
            assert set(flags.split(", ")) - REMOVED_FLAGS <= options.keys(), (name, flags)
            if "\\|" in value:
                assert set(value.split("\\|")) <= set(choices(commands[name], options[flags.split(", ")[0]]))
    assert len(listed) > 15


def names():
    yield from (f"rule {rule.name}: {rule.severity}" for rule in all_rules().values())
    yield from (f"function {name}" for name in FUNCTIONS if name.isidentifier())
    yield from (f"bundled {kind} {name}" for kind in ("reward", "env") for name in bundled(kind))
    yield from (f"rkg:{name}" for name in declared_terms())
    for name, text in ontology.questions().items():
        columns = pyoxigraph.Store().query(text, prefixes=PREFIXES).variables
        yield from (f"query {name} column {position}: {column.value}" for position, column in enumerate(columns))


def keys(path, value):
    """Of JSON output. Where the keys are a user's names, only what is under them."""
    if isinstance(value, list | tuple):
        yield from (line for item in value for line in keys(path, item))
    elif isinstance(value, dict) and not path.endswith("witness"):
        is_named = path.split(".")[-1] in NAMED
        for key, item in value.items():
            inner = f"{path}.{'*' if is_named and path != 'json show.terms' else key}"
            yield from (inner, *keys(inner, item))


def outputs(cli):
    stores.build(None)
    Path("log.csv").write_text("x,action\n0,0\n2.5,2.5\n10,7.5\n")
    for command in (
        "check quadruped-hack",
        "show navigation",
        "diff walk@1.0.0 walk@2.0.0",
        "diff navigation navigation --log log.csv",
        "log walk",
        "publish navigation",
        "replay navigation log.csv --against log.csv",
        "import gymnasium:Blackjack-v1",
        "verify cartpole-v1",
    ):
        yield from keys(f"json {command.split()[0]}", json.loads(cli(*command.split(), "--format", "json").out))
    rewardkg.save(sliding(), "slide.reward.yaml")
    for command in ("probe", "tune"):
        ran = cli(command, "slide.reward.yaml", "--steps", 5000, "--format", "json")
        yield from keys(f"json {command}", json.loads(ran.out))
    yield from keys("json log", json.loads(cli("log", "example", "--format", "json").out))
    comparison, reward = stores.build_comparison(None), stores.VERSIONS[1]
    run = comparison.standings[0].runs[0]
    trust = confidence(reward, [], [run])
    yield from keys("json train", training_output.as_json(reward, run, trust, open_store(None)))
    yield from keys("json compare", comparison_output.as_json("", comparison, dict.fromkeys(("light", "heavy"), trust)))


def test_the_names_of_rules_terms_columns_and_json_keys_stay(cli):
    assert set(PROMISED.read_text().splitlines()) - {*names(), *outputs(cli)} == set()
