import re

import pytest
from rdflib import Graph
from ruamel.yaml import YAML
from support import rules

import rewardkg
from rewardkg.validators.rules import all_rules


@pytest.mark.parametrize("rule", all_rules().values(), ids=lambda rule: rule.name)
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
