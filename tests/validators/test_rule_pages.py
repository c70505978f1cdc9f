import re

import pytest
from rdflib import Graph
from ruamel.yaml import YAML
from support import rules

import rewardkg
from rewardkg.replay import replay
from rewardkg.validators.rules import all_rules

# These need a store, git or Python. See test_probe.py, test_gate.py, test_any_base.py and test_staleness.py.
ON_STORES = [all_rules()[name] for name in ("known-exploit", "store-rewritten", "base-unreadable", "stale-import")]
ON_LOGS = [rule for rule in all_rules().values() if "```csv" in rule.page]


@pytest.mark.parametrize("rule", ON_LOGS, ids=lambda rule: rule.name)
def test_the_log_fails_by_this_rule_and_the_mend_is_silent(rule, tmp_path):
    (_, reward), (_, log), (language, mend) = re.findall(r"```(\w+)\n(.*?)```", rule.page, re.DOTALL)
    yaml = YAML(typ="safe")

    def found(keys, rows):
        (tmp_path / "log.csv").write_text(rows)
        return [
            finding.rule
            for finding in replay(rewardkg.RewardSpec(**yaml.load(reward) | keys), tmp_path / "log.csv").findings
        ]

    assert found({}, log) == [rule.name]
    assert (found({}, mend) if language == "csv" else found(yaml.load(mend), log)) == []
    assert found({"allow": {rule.name: "Known."}}, log) == []


@pytest.mark.parametrize(
    "rule", [rule for rule in all_rules().values() if rule not in ON_LOGS + ON_STORES], ids=lambda rule: rule.name
)
def test_the_example_fails_by_this_rule_and_the_mend_is_silent(rule, tmp_path):
    (language, failing), (_, mend) = re.findall(r"```(\w+)\n(.*?)```", rule.page, re.DOTALL)
    if language == "yaml":
        broken, mended, yaml = tmp_path / "broken.yaml", tmp_path / "mended.yaml", YAML(typ="safe")
        broken.write_text(failing)
        yaml.dump(yaml.load(failing) | yaml.load(mend), mended)
    else:
        exported = rewardkg.to_graph(rewardkg.load("quadruped-shaped")).serialize(format="turtle")
        broken, mended = (Graph().parse(data=exported + more) for more in (failing, mend))
    found = {(finding.rule, finding.severity) for finding in rewardkg.check(broken).findings}
    assert found == {(rule.name, rule.severity)}
    assert rules(mended) == []
