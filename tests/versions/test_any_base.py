"""`check --base` and the hook find the base wherever git keeps it, and never pass without it."""

import os
import shutil
from pathlib import Path

import pytest
from support import spec
from teams import FILE, LIMIT, REWARD, git

import rewardkg

INLINE = "{signals: {x: {range: [-5, 5]}}}"
ENVIRONMENT = '{"rewardkg": 1, "signals": {"x": {"range": [-5, 5]}}}\n'


@pytest.fixture
def limited(team):
    """Nothing is published, so only the base knows of the constraint."""
    shutil.rmtree("reward-store")
    team.edit(add=LIMIT)
    team.commit()
    return team


def submodule(folder, name, text):
    folder.mkdir()
    (folder / name).write_text(text)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-m", "First"],
    ):
        git("-C", folder, *command)
    git("-c", "protocol.file.allow=always", "submodule", "add", folder, "shared")


@pytest.mark.parametrize("way", ["submodule", "link", "linked folder", "json", "no ending", "absolute", "outside"])
@pytest.mark.slow
def test_the_bases_environment_is_found_wherever_it_is(limited, tmp_path_factory, way):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    Path("real").mkdir()
    for file in ("real/a.env.yaml", "a.json", "world", elsewhere / "a.env.yaml"):
        Path(file).write_text(ENVIRONMENT)
    Path("link.yaml").symlink_to("real/a.env.yaml")
    Path("linked").symlink_to("real")
    if way == "submodule":
        submodule(elsewhere / "repository", "a.env.yaml", ENVIRONMENT)
    names = {
        "submodule": "shared/a.env.yaml",
        "link": "link.yaml",
        "linked folder": "linked/a.env.yaml",
        "json": "a.json",
    }
    names |= {
        "no ending": "world",
        "absolute": str(Path("a.json").resolve()),
        "outside": os.path.relpath(elsewhere / "a.env.yaml"),
    }
    limited.edit(INLINE, names[way])
    limited.commit()
    assert limited.gate("HEAD") == []
    limited.edit(LIMIT, "")
    assert "constraint-dropped" in limited.gate("HEAD")
    if way != "outside":  # and it is the base's own state that counts
        git("checkout", FILE)
        Path(names[way]).write_text(ENVIRONMENT.replace('"signals"', '"dt": 0.5, "signals"'))
        assert limited.gate("HEAD") == ["bump-too-small"]


def test_a_spec_in_a_submodule_is_held_to_the_commit_that_the_base_names(limited, tmp_path_factory):
    submodule(tmp_path_factory.mktemp("elsewhere") / "repository", "s.reward.yaml", REWARD + LIMIT)
    limited.commit()
    Path("shared/s.reward.yaml").write_text(REWARD)
    git("-C", "shared", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-am", "Drop it")
    assert "constraint-dropped" in limited.cli("check", "shared", "--base", "HEAD").out
    assert "constraint-dropped" in limited.gate("HEAD")


@pytest.mark.parametrize("then", [REWARD + "base: [", REWARD.replace(INLINE, "never-committed.env.yaml")])
def test_a_base_that_cannot_be_read_is_no_pass(limited, then):
    FILE.write_text(then)
    limited.commit()
    FILE.write_text(REWARD + "allow: {base-unreadable: Trust me.}\n" * ("[" in then[-1]))
    assert "base-unreadable" in limited.gate("HEAD") and limited.cli("check", ".", "--base", "HEAD").code == 1


def test_the_hook_works_in_a_linked_worktree(limited, tmp_path_factory, monkeypatch):
    for folder in ("worlds", "rewards"):
        Path(folder).mkdir()
    Path("worlds/a.env.yaml").write_text(ENVIRONMENT)
    limited.edit(INLINE, "../worlds/a.env.yaml")
    FILE.rename("rewards" / FILE)
    limited.commit()
    git("worktree", "add", tree := tmp_path_factory.mktemp("tree") / "side")
    monkeypatch.chdir(tree)
    monkeypatch.setenv("GIT_DIR", own := git("rev-parse", "--absolute-git-dir"))
    monkeypatch.setenv("GIT_INDEX_FILE", f"{own}/index")
    Path("worlds/a.env.yaml").write_text(ENVIRONMENT.replace('"x"', '"y"'))
    assert "unknown-name" in limited.cli("check", "--dependents", "worlds/a.env.yaml").out
    git("checkout", "worlds")
    Path("rewards", FILE).write_text(Path("rewards", FILE).read_text().replace(LIMIT, ""))
    assert "constraint-dropped" in limited.gate("HEAD")


@pytest.mark.parametrize("path", [".", "r.reward.yaml"])
def test_deleting_the_last_spec_gives_a_plain_report(limited, path):
    FILE.unlink()
    assert "r 1.0.0 (removed)" in limited.ok("check", path, "--base", "HEAD")
    assert limited.cli("check", "mistyped", "--base", "HEAD").code == 2


def test_what_a_sparse_checkout_leaves_out_was_not_removed(limited):
    Path("other").mkdir()
    Path("other/s.reward.yaml").write_text(REWARD.replace("name: r", "name: s"))
    limited.commit()
    git("sparse-checkout", "set", "--sparse-index", "nothing")
    assert "removed" not in limited.ok("check", ".", "--base", "HEAD")
    limited.edit(LIMIT, "")
    assert "constraint-dropped" in limited.gate("HEAD")


def test_a_store_that_a_sparse_checkout_leaves_out_is_asked_for(team):
    git("sparse-checkout", "set", "nothing")
    ran = team.cli("check", ".", "--base", "HEAD")
    assert (ran.code, "lacks the store" in ran.err) == (2, True)


def test_moving_a_term_to_another_group_is_a_change():
    def grouped(**groups):
        return spec(base={name: {"expr": f"x + {i}", "group": group} for i, (name, group) in enumerate(groups.items())})

    first = grouped(a="task", b="style")
    assert rewardkg.diff(first, grouped(a="style", b="task")).change == "shaping"
    assert rewardkg.diff(first, grouped(c="style", d="task")).change == "shaping"
    assert rewardkg.diff(first, grouped(c="task", d="style")).change == "cosmetic"
