"""Input that is large or made to explode, in a process with 1 GB and a minute of CPU for all of it."""

import json
import os
import subprocess
import sys

import pytest
from support import HEADER, spec

import rewardkg

WORLD = HEADER + "environment:\n  signals: {x: {}, v: {shape: [1000]}}\n"
TERM = "base: {t: {expr: x}}\n"


def term(text):
    return f"{WORLD}base:\n  t:\n    expr: {text}\n"


def defines(template, count):
    chain = "".join(f"  d{i + 1}: {template.format(f'd{i}')}\n" for i in range(count))
    return f"{WORLD}define:\n  d0: x\n{chain}base: {{t: {{expr: d{count}}}}}\n"


def tree(triples):
    turtle = rewardkg.to_graph(spec("x + 1")).serialize(format="turtle").replace(":base.r.expr.0 ;", ":n0 ;")
    return turtle + triples


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30))
MERGES = "a0: &a0 {k: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}, *a{i}]}}\n" for i in range(30))
DOUBLING = "".join(
    f':n{i} rkg:operator "+" ; rkg:operand :l{i}, :r{i} .\n'
    + "".join(
        f':{side}{i} rkg:position {at} ; rkg:operator "abs" ; rkg:operand :n{i + 1} .\n' for at, side in enumerate("lr")
    )
    for i in range(40)
)
CASES = {
    "large.yaml": (WORLD + TERM + "#" * 1_000_000, "1 MB"),
    "aliases.yaml": (WORLD + TERM + ALIASES, "1 MB"),
    "merges.yaml": (WORLD + TERM + MERGES, "1 MB"),
    "self-alias.yaml": (WORLD + "base: &b {t: *b}", "nested past"),
    "nested.yaml": (WORLD + "base: " + "[" * 5000, "nested past"),
    "terms.yaml": (WORLD + "base:\n" + "".join(f"  t{i}: {{expr: x}}\n" for i in range(1001)), "1,000 terms"),
    "long.yaml": (term("x" + " " * 10_000 + "+ 1"), "10,000 characters"),
    "deep.yaml": (term("x" + "+x" * 150), "depth 100"),
    "minus.yaml": (term('"' + "-" * 9000 + 'x"'), "depth 100"),
    "brackets.yaml": (term("(" * 4000 + "x" + ")" * 4000), "depth 100"),
    "chained.yaml": (term("(0 < " * 40 + "x" + " < 1)" * 40), "10,000"),
    "chain.yaml": (defines("{0}", 3000), "depth 100"),
    "power.yaml": (term("x + 9**9**9"), "too large for a float"),
    "unit.yaml": (WORLD.replace("x: {}", "x: {unit: m**9**9**9}") + TERM, "cannot read the unit"),
    "signal.yaml": (WORLD.replace("[1000]", "[1000, 101]") + TERM, "100,000 elements"),
    "intermediate.yaml": (term("sum(v[:, None] * v)"), "100,000 elements"),
    "repeat.yaml": (WORLD + TERM + "examples: {e: {steps: [{x: 1, repeat: 1e12}]}}", "100,000 steps"),
    "at-the-limit.yaml": (
        WORLD + TERM + "examples: {e: {steps: [{x: 1, repeat: 100000}], expect: {return: 0}}}",
        "the return is 100,",
    ),
    "wide-example.yaml": (
        term("sum(v)") + "examples: {e: {steps: [{v: 1, repeat: 100000}]}}",
        "budget for examples ran out",
    ),
    "composite.yaml": (term("tolerance(" * 95 + "x" + ", margin=1)" * 95) + "    range: [2, 3]\n", "declared within"),
    "nested-where.yaml": (
        term("".join(f"where(x > {i}, " for i in range(90)) + "x" + ", 1)" * 90) + "    range: [2, 3]\n",
        "declared within",
    ),
    "cyclic.ttl": (tree(':n0 rkg:operator "abs" ; rkg:operand :n0 .'), "cyclic"),
    "doubling.ttl": (tree(DOUBLING + ":n40 rkg:value 1 ."), "10,000 characters"),
}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    resource = pytest.importorskip("resource")
    folder = tmp_path_factory.mktemp("limits")
    for name, (text, _) in CASES.items():
        (folder / name).write_text(text)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "rewardkg", "check", "--format", "json", *CASES]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ran = subprocess.run(command, cwd=folder, env=env, preexec_fn=cap, capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stderr) == (1, "")
    return json.loads(ran.stdout)["findings"]


@pytest.mark.slow
def test_each_is_refused_or_answered_by_name(findings):
    said = {name: [finding["message"] for finding in findings if finding["file"] == name] for name in CASES}
    assert {
        name: messages for name, messages in said.items() if len(messages) != 1 or CASES[name][1] not in messages[0]
    } == {}
