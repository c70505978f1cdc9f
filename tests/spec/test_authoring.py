"""Writing a spec in Python, and saving it."""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from pydantic import ValidationError
from strategies import rewards
from support import ROOT, spec

import rewardkg
from rewardkg.library import bundled
from rewardkg.spec.fields import Model

AS_USERS_WRITE_IT = """\
import rewardkg
from rewardkg import Environment, Example, Expectation, Memory, Objective, Return, RewardSpec, Schedule, Signal, Term

spec = RewardSpec(
    name="walk",
    version="1.0.0",
    environment=Environment(signals={"x": Signal(from_="obs[0:2]", shape=[2], labels=["a", "b"], range=[0, None])}),
    provenance=rewardkg.Provenance(author="me", evidence=[]),
    objective=Objective(description="Go."),
    return_=Return(kind="discounted", gamma=0.99),
    parameters={"goal": 1.5, "k": rewardkg.ByLabel(like="x", values={"*": 1})},
    memory={"best": Memory(update="max(best, x[0])")},
    base={"go": Term(expr="k @ x - goal * best", weight=Schedule(schedule={0: 1})), "alive": Term(expr=1)},
    clip=[-1, 1],
    examples={"one": Example(steps=[{"x": [0, 0]}], expect=Expectation(rewards=[1], return_=1))},
)
rewardkg.save(spec, "walk.reward.yaml")
assert rewardkg.check(spec).ok and spec.environment.signals["x"].from_
"""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
@pytest.mark.slow
def test_type_checkers_accept_a_spec_and_refuse_a_wrong_key(checker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(AS_USERS_WRITE_IT, {})
    Path("mine.py").write_text(AS_USERS_WRITE_IT + 'Term(wieght=1)\nSignal(shape="wide")\n')
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it asks the network for its newest version
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    options = {
        "mypy": ["--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache" / "users"],
        "pyright": ["--pythonpath", sys.executable],
    }
    said = subprocess.run([sys.executable, "-m", checker, *options[checker], "mine.py"], capture_output=True, text=True)
    lines = {int(line.split(":")[1]) for line in said.stdout.splitlines() if "error:" in line}
    last = AS_USERS_WRITE_IT.count("\n")
    assert lines == {last + 1, last + 2}, said


def test_each_signature_for_type_checkers_has_its_models_fields():
    compared = 0
    for model in Model.__subclasses__():
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(model)))):
            if isinstance(node, ast.FunctionDef) and node.name == "__init__":
                written = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
                required = {name: field.is_required() for name, field in model.model_fields.items()}
                assert {arg.arg: default is None for arg, default in written} == required
                compared += 1
    assert compared > 5


def saved_and_loaded(reward, folder):
    rewardkg.save(reward, folder / "saved.reward.yaml")
    return rewardkg.load(folder / "saved.reward.yaml")


@pytest.mark.parametrize("name", bundled("reward"))
def test_a_bundled_reward_is_saved_whole(name, tmp_path):
    assert saved_and_loaded(name, tmp_path).model_dump_json() == rewardkg.load(name).model_dump_json()


TEXTS = st.text(st.characters(exclude_categories=["Cs"])) | st.sampled_from(["null", "1e3", "no", "a: b", "<<", "0o7"])


@settings(max_examples=60)
@given(rewards(), TEXTS, st.floats(allow_nan=False, allow_infinity=False))
@pytest.mark.slow
def test_save_then_load_is_the_identity(tmp_path_factory, reward, text, number):
    data = reward.model_dump() | {"description": text, "allow": {"dying-pays": text}, "clip": [number, None]}
    data["environment"]["options"] = {text: [1, 1.0, True, None, text]}
    data["parameters"] |= {"mask": [True, False], "ramp": {"schedule": {0: number, 0.5: 1e-7}, "unit": "m"}}
    reward = rewardkg.RewardSpec.model_validate(data)
    assert saved_and_loaded(reward, tmp_path_factory.mktemp("saved")).model_dump_json() == reward.model_dump_json()


def test_what_would_not_load_is_not_saved(tmp_path):
    for broken in (spec("unknown"), spec().model_copy(update={"version": "1.1"})):
        with pytest.raises(rewardkg.InvalidReward):
            rewardkg.save(broken, tmp_path / "a.yaml")
    with pytest.raises(rewardkg.RewardKGError, match="RDF"):
        rewardkg.save(spec(), tmp_path / "a.ttl")
    assert list(tmp_path.iterdir()) == []


def test_export_as_yaml(cli):
    cli("export", "go1", "-o", "go1.reward.yaml")
    assert cli("export", "go1", "--format", "yaml").out == Path("go1.reward.yaml").read_text()
    assert rewardkg.load("go1.reward.yaml") == rewardkg.load("go1")


def test_a_report_prints_its_findings():
    assert str(rewardkg.check("navigation")) == "no findings"
    assert str(rewardkg.check(spec("y"))).startswith("base.r.expr: error[unknown-name]: `y` is not declared")


def test_models_raise_what_the_reference_says():
    with pytest.raises(ValidationError):
        rewardkg.Term(weight="heavy")
    with pytest.raises(ValidationError):
        spec().name = "other"
    with pytest.raises(TypeError):
        spec().base["other"] = rewardkg.Term(expr="1")
