import copy
import json
import pickle

import jsonschema
import pydantic
import pytest
from hypothesis import given, settings, strategies as st
from ruamel.yaml import YAML
from support import HEADER, only_finding, rules, spec, underlined

import rewardkg
from rewardkg.cli.diagnostics import as_text
from rewardkg.library import bundled

WORLD = HEADER + "environment:\n  signals: {a: {}, b: {}, x: {shape: [2]}}\n"
NAVIGATION = bundled("reward")["navigation"].read_text()


@pytest.fixture
def write(save):
    return lambda text, name="r.reward.yaml": save(text, name)


def test_yaml_is_version_1_2(write):
    loaded = rewardkg.load(write(WORLD + "base:\n  on: {expr: a, weight: 1e-3}\n  no: {expr: 1}\n  010: {expr: b}\n"))
    assert (list(loaded.base), loaded.base["on"].weight, loaded.base["no"].expr) == (["on", "no", "010"], 0.001, "1")


@pytest.mark.parametrize(
    ("body", "culprit", "words"),
    [
        ("base:\n  t: {expr: a}\n  t: {expr: b}", "t", "`t` is given twice; first on line 10"),
        ("base:\n  t: {expr: min(a, b)}", "min(a", "quote the expression"),
        ("base:\n  t: {expr: x[0]}", "[", "quote the expression"),
        ("base:\n  t:\n    expr: [a, b]", "[a, b]", "quote one that starts with a bracket"),
        ("base:\n  t: {expr: a, weight: 0,5}", "0", "decimal point"),
        ("base:\n  t:\n    expr: a\n    weight: 0,5", "0,5", "decimal point"),
        ("base:\n  t: {expr: a, wieght: 2}", "wieght", "did you mean `weight`"),
        ("base:\n  t: {expr: a, weight: {schedule: {0: 1}, interpolation: linear}}", "interpolation", "`interpolate`"),
        ("base:\n  t: {expr: a, weight: {schedule: {0: 1, 2: 0}}}", "2", "less than or equal to 1"),
        ("base:\n  t: {expr: a, weight: .nan}", ".nan", "finite"),
        ("base:\n  t: {expr: a, weight: true}", "true", "expected a number"),
        ("base:\n  t: {expr: a, sign: penality}", "penality", "did you mean `penalty`"),
        ("base:\n  t: {expr: a, range: [1, 0]}", "[1, 0]", "above the high end"),
        ("base:\n  t: a", "a", "the keys here are after_clip"),
        ("base:\n  t: {weight: 2}", "t", "one of `expr` and `potential`"),
        ("base:\n  t:\xa0{expr: a}\n  u: {expr: a}", "\xa0", "no-break space"),
        ("base:\n\tt: {expr: a}", "\t", "not tabs"),
        ("base:\n  t: {expr: !!python/name:os.system a}", "!!python/name:os.system a", "not allowed"),
        ("base:\n  t: {expr: a, per: second}", "second", "needs `dt`"),
        ("base:\n  t: {expr: a * dt}", "dt", "the environment has none"),
        ("base:\n  t: {expr: a ^ 2}", "a ^ 2", "write `**`"),
        ("base:\n  t: {expr: np.exp(a)}", "np.exp(a)", "bare name"),
        ("base:\n  t: {expr: a +* b}", "*", "cannot read the expression"),
        ("base:\n  t: {expr: clip(a)}", "clip(a)", "write clip(x, lo, hi)"),
        ("base:\n  t: {expr: prev(terminated)}", "terminated", "`prev` cannot read"),
        ("memory: {m: {update: a}}\nbase:\n  t: {expr: prev(1 + m)}", "m", "`prev` cannot read"),
        ("define: {p: q + 1, q: p}\nbase:\n  t: {expr: p}", "q", "circular: p -> q -> p"),
        ("define: {a: 1}\nbase:\n  t: {expr: a}", "a", "already declared"),
        ("define: {pi: 3}\nbase:\n  t: {expr: a}", "pi", "reserved"),
        ("base:\n  t: {expr: a}\nallow: {wrong-sign: why not}", "wrong-sign", "cannot be silenced"),
        ("base:\n  t: {expr: a}\nallow: {dead-trem: fine}", "dead-trem", "did you mean `dead-term`"),
    ],
)
def test_a_fault_is_underlined_and_explained(write, body, culprit, words):
    (finding,) = rewardkg.check(write(WORLD + body + "\n")).errors
    assert (finding.rule, underlined(finding)) == ("invalid-spec", culprit)
    assert words in f"{finding.message} {finding.help}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1.0.0", "version: 1.10", "three parts"),
        ("rewardkg: 1", "rewardkg: 2", "upgrade"),
        ("rewardkg: 1", "", "format version is missing"),
        ("objective:", "objectve:", "did you mean `objective`"),
        ("environment:\n", "environment:\n  max_steps: 5\n", "no default"),
        ("x: {unit: m,", "x: {from: env.__class__, unit: m,", "underscore"),
        ("x: {unit: m,", "x: {from: env.close(), unit: m,", "cannot read `from"),
    ],
)
def test_one_mistake_is_one_finding(write, old, new, words):
    assert words in str(only_finding(write(NAVIGATION.replace(old, new))))


@pytest.mark.parametrize(
    "written",
    [
        "a + sped",
        '"a + sped"',
        "'a +  sped'",
        "a\n      + sped",
        "|\n      a  # ünï\n      + sped",
        ">-\n      (a\n\n      + sped)",
    ],
)
def test_an_unknown_name_is_underlined_in_any_style_of_scalar(write, written):
    path = write(WORLD.replace("b: {}", "speed: {}") + f"base:\n  t:\n    expr: {written}\n")
    finding = only_finding(path)
    assert (finding.rule, underlined(finding), finding.help) == ("unknown-name", "sped", "did you mean `speed`?")
    with pytest.raises(rewardkg.InvalidReward, match=rf"r\.reward\.yaml:{finding.line}:"):
        rewardkg.load(path)


def test_a_fault_in_an_environment_file_points_into_it(write):
    environment = write("rewardkg: 1\nsignals: {a: {}}\nendings:\n  fell: {when: a < limit}\n", "w.env.yaml")
    reward = write(HEADER + "environment: ./w.env.yaml\nparameters: {limit: 1}\nbase: {t: {expr: a}}\n")
    for checked in (reward, environment):
        finding = only_finding(checked)
        assert (finding.file, finding.line, finding.rule) == (str(environment), 4, "unknown-name")
    environment.unlink()
    assert (only_finding(reward).line, underlined(only_finding(reward))) == (7, "./w.env.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + NAVIGATION.encode(),
        NAVIGATION.replace("\n", "\r\n"),
        NAVIGATION.replace("\n", "  \n\n").rstrip(),
        f"---\n{NAVIGATION}constraints:\n  # none yet\n...\n",
        NAVIGATION.replace("time: {", "time: &cost {").replace("-0.12, sign: penalty", "-0.12, <<: *cost"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(write, saved):
    assert rewardkg.load(write(saved)) == rewardkg.load("navigation")


def test_an_encoding_that_the_file_does_not_declare_is_named(write):
    assert "not UTF-8" in only_finding(write(f"# 21 °C\n{NAVIGATION}".encode("cp1252"))).message


def test_only_regular_files_are_read(tmp_path):
    for missing in ("/dev/zero", tmp_path, tmp_path / "none.yaml", "a\0b", "x" * 5000):
        with pytest.raises(FileNotFoundError):
            rewardkg.load(missing)


@pytest.mark.parametrize(
    "text",
    [
        "x.real",
        "__import__('os')",
        "(lambda: 1)()",
        "eval('1')",
        "[x for x in x]",
        "(y := 1)",
        "f'{x}'",
        "exp(*[x])",
        "exp(**x)",
        "x(1)",
        "1j",
        "b'1'",
        "'text'",
        "number(x)",
        "await x",
    ],
)
def test_an_expression_cannot_reach_python(text):
    assert set(rules(spec(text))) in ({"invalid-spec"}, {"unknown-name"})
    with pytest.raises(rewardkg.InvalidReward):
        rewardkg.compile(spec(text))


def test_a_spec_is_frozen_and_can_be_built_in_code():
    built = rewardkg.RewardSpec(
        name="built",
        version="1.0.0",
        environment="quadruped",
        provenance=rewardkg.Provenance(author="me"),
        objective=rewardkg.Objective(description="Walk."),
        return_=rewardkg.Return(kind="discounted", gamma=0.99),
        base={"forward": rewardkg.Term(expr="forward_vel")},
    )
    assert rules(built) == []
    assert built == copy.deepcopy(built) == pickle.loads(pickle.dumps(built))
    assert hash(built) == hash(rewardkg.RewardSpec.model_validate_json(built.model_dump_json()))
    with pytest.raises(pydantic.ValidationError):
        built.name = "other"
    with pytest.raises(TypeError):
        built.base["more"] = rewardkg.Term(expr="1")


def test_the_json_schema_takes_every_bundled_file_and_refuses_a_typo(cli):
    for kind, of in (("reward", "reward"), ("env", "environment")):
        validator = jsonschema.Draft202012Validator(json.loads(cli("schema", of).out))
        validator.check_schema(validator.schema)
        for path in bundled(kind).values():
            data = json.loads(json.dumps(YAML(typ="safe").load(path)))
            validator.validate(data)
            assert not validator.is_valid(data | {"nmae": "typo"})


FRAGMENTS = [
    *"{}[]:,&*!|>'\"#-?%@` \n\t\0é",
    "null",
    "1e999",
    "-1",
    "0",
    "<<",
    "x",
    "prev(",
    ")",
    "~",
    ".inf",
    "[]",
    "{}",
    "0x",
    "2024-13-45",
]
ORIGINALS = [
    bundled("reward")[name].read_text() for name in ("navigation", "key-door", "quadruped-curriculum", "thermostat")
]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(ORIGINALS))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(FRAGMENTS)) + text[at + draw(st.integers(0, 6)) :]
    return text


@settings(max_examples=300)
@given(st.one_of(damaged(), damaged(), st.text(), st.binary()), st.sampled_from([".yaml"] * 6 + [".ttl", ".jsonld"]))
@pytest.mark.slow
def test_any_text_gets_findings_with_a_line_and_never_a_traceback(tmp_path_factory, text, suffix):
    path = tmp_path_factory.getbasetemp() / f"random{suffix}"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    for finding in rewardkg.check(path).findings:
        assert finding.line >= 1
        assert finding.rule in as_text(finding)
