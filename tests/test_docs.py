import re
from pathlib import Path

import pytest
from support import ROOT

from rewardkg.expr.nodes import FUNCTIONS
from rewardkg.library import bundled
from rewardkg.spec import models
from rewardkg.spec.fields import Model

PAGES = {path.name: path for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in blocks(page, "python")], ids=lambda code: str(len(code))
)
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


def test_the_readme_shows_the_finding_that_its_spec_gets(cli):
    Path("balance.reward.yaml").write_text(blocks("README.md", "yaml")[0])
    assert cli("check", "balance.reward.yaml").out.startswith(blocks("README.md", "text")[0])


def test_links_lead_somewhere():
    links = [(path, link) for path in PAGES.values() for link in re.findall(r"\]\(([^)#]+)", path.read_text())]
    assert links and [link for path, link in links if not (path.parent / link).exists()] == []


def test_every_key_function_and_bundled_reward_is_documented():
    keys = {
        field.alias or name
        for model in Model.__subclasses__()
        if model.__module__ == models.__name__
        for name, field in model.model_fields.items()
    }
    for page, names in {
        "format.md": keys,
        "expressions.md": filter(str.isidentifier, FUNCTIONS),
        "training.md": bundled("reward"),
    }.items():
        assert (
            set(names) - set(re.findall(r"[\w-]+", " ".join(re.findall(r"`[^`\n]+`", PAGES[page].read_text()))))
            == set()
        )
