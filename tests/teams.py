"""A git repository with one small published reward, and the things that a team does in it."""

import subprocess
from pathlib import Path

from stores import record

import rewardkg

FILE = Path("r.reward.yaml")
REWARD = """\
rewardkg: 1
name: r
version: 1.0.0
environment: {signals: {x: {range: [-5, 5]}}}
provenance:
  author: first
objective: {description: Stay up., metrics: {steps: {expr: 1, at_least: 4}}}
return: {kind: discounted, gamma: 0.99}
base:
  alive: {expr: 1, weight: 1}
"""
LIMIT = "constraints: {track: {require: abs(x) <= 2}}\n"
CENTRE = "shaping:\n  centre: {expr: abs(x), weight: -0.1}\n"


def git(*arguments, check=True):
    return subprocess.run(["git", *arguments], check=check, capture_output=True, text=True).stdout.strip()


class Team:
    def __init__(self, cli):
        self.cli = cli
        git("init", "-b", "main")
        git("config", "user.name", "first")
        git("config", "user.email", "first@example.org")
        FILE.write_text(REWARD)
        self.ok("publish", FILE)
        self.commit()

    def ok(self, *arguments):
        ran = self.cli(*arguments)
        assert ran.code == 0, ran
        return ran.out

    def commit(self):
        git("add", "-A")
        git("commit", "--allow-empty", "-m", "Change")
        return git("rev-parse", "HEAD")

    def edit(self, *replacements, add=""):
        text = FILE.read_text() + add
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        FILE.write_text(text)

    def release(self, reason, *flags):
        self.ok("revise", FILE, "--reason", reason, *flags)
        self.ok("publish", FILE)
        return self.commit()

    def train(self, **figures):
        """A run with made-up figures, on the file as it is."""
        return record(None, rewardkg.load(FILE), **figures).id

    def switch(self, branch, author, *flags):
        git("checkout", *flags, branch)
        git("config", "user.name", author)

    def gate(self, base):
        """The manual's command. Gives the rules that fire, which are none just when it passes."""
        ran = self.cli("check", ".", "--strict", "--base", base, "--format", "markdown")
        rules = sorted(
            {line.split("`")[1] for line in ran.out.split("Fixed:")[0].splitlines() if line.startswith("- **")}
        )
        assert ran.out.startswith("## Rewards: failed" if ran.code else "## Rewards: passed"), ran
        assert ran.code or not ("needs" in ran.out and "bump" in ran.out), ran
        return rules if ran.code else []


def column(question, name, **where):
    return [row[name] for row in rewardkg.query(question, where=where)]
