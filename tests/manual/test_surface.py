"""What users' programs may rely on. A line of data/public-surface.txt, once released, is never changed or removed."""

import dataclasses
import inspect
import json
from pathlib import Path

import gymnasium
import pyoxigraph
import stores
import typer
from generate import choices
from pydantic import BaseModel
from slider import sliding
from support import ROOT

import rewardkg
from rewardkg import ontology
from rewardkg.cli import app, comparison_output, training_output
from rewardkg.expr.nodes import FUNCTIONS
from rewardkg.graph.vocabulary import declared_terms
from rewardkg.integrations import isaaclab, mjlab, sb3
from rewardkg.library import bundled
from rewardkg.store.queries import PREFIXES
from rewardkg.store.store import open_store
from rewardkg.validators.rules import all_rules
from rewardkg.verdicts.confidence import confidence

PINNED = ROOT / "tests" / "data" / "public-surface.txt"
NAMED = ("metrics", "terms", "violations", "shares", "by_episode", "signals", "causes", "weights", "changed")


def parameters(name, function):
    """A line for each, so that a new optional one only adds a line."""
    yield f"{name}()"
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        default = "" if one.default is one.empty else f" = {one.default!r}"
        if one.name != "self":
            yield f"{name}({'*' if one.kind is one.KEYWORD_ONLY else position}: {one.name}{default})"


def members(name, kind):
    bases = [base.__name__ for base in kind.__bases__] if issubclass(kind, Exception) else []
    yield f"{name} is a class" + "".join(f", {base}" for base in bases)
    if issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            default = "required" if field.is_required() else "empty" if field.default_factory else repr(field.default)
            yield f"{name}.{key}: {default}"
        return
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from (f"{name}.{field}" for field in fields)
    for key, value in vars(kind).items():
        if not key.startswith("_") and key not in fields:
            yield from parameters(f"{name}.{key}", value) if inspect.isfunction(value) else [f"{name}.{key}"]


def python():
    for module in (rewardkg, rewardkg.replay, rewardkg.returns, isaaclab, mjlab, sb3):
        for key in module.__all__:
            value = getattr(module, key)
            if inspect.ismodule(value):
                continue
            yield from (members if inspect.isclass(value) else parameters)(f"{module.__name__}.{key}", value)
    yield from parameters("rewardkg.returns.FiniteMDP", rewardkg.returns.FiniteMDP)
    yield from parameters("rewardkg.integrations.sb3.RewardCallback", sb3.RewardCallback)
    for label, instance in {
        "a compiled reward": rewardkg.compile("corridor"),
        "a wrapped Env": rewardkg.wrap(gymnasium.make("CartPole-v1"), "cartpole-v1"),
        "a wrapped VectorEnv": rewardkg.wrap(gymnasium.make_vec("CartPole-v1"), "cartpole-v1"),
    }.items():
        yield from (
            f"{label} has {key}" for key in ("spec", "signals", "reset_signals", "progress") if key in vars(instance)
        )


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        for position, one in enumerate(command.params):
            default = "required" if one.required else f"by default {one.default}"
            for flag in one.opts if one.param_type_name == "option" else [f"argument {position}"]:
                yield f"command {name} {flag}: {default}"
                yield from (f"command {name} {flag} {choice}" for choice in choices(command, one))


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
        "import gymnasium:CartPole-v1",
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


def test_the_public_surface_is_as_pinned(cli):
    found, pinned = {*python(), *commands(), *names(), *outputs(cli)}, set(PINNED.read_text().splitlines())
    assert not pinned - found, "this breaks users' programs:\n" + "\n".join(sorted(pinned - found))
    assert not found - pinned, "if these are meant to be kept for good, pin them:\n" + "\n".join(sorted(found - pinned))
