"""The list of commands that `rewardkg --help` prints."""

from __future__ import annotations

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Every day": {
        "import": "Read the reward out of your code, into a spec.",
        "check": "Find the bugs in a reward, with no simulator.",
        "probe": "Search the simulator for a reward hack.",
        "evaluate": "Judge a policy or a log against the objective.",
        "sync": "Bring a spec in step with its edited code.",
    },
    "Find the weights": {
        "tune": "Repair the weights, or keep those of a steered run.",
        "train": "Train the built-in PPO; --steer moves the weights.",
        "compare": "Say which design is better by the objective.",
    },
    "Look closer": {
        "report": "Write the runs and probes as one HTML file.",
        "show": "Print a reward's formula and its bounds.",
        "explain": "Print a rule's page.",
        "verify": "Compare a spec with the simulator's own reward.",
        "replay": "Score a log, and look for faults in it.",
    },
    "Keep a history": {
        "publish": "Save a version in the store.",
        "diff": "List how two rewards differ.",
        "revise": "Start the next version, with its reason.",
        "log": "Show a reward's versions, runs and decisions.",
        "mark": "Record what is approved, deployed or withdrawn.",
        "reconcile": "Settle a number that two branches published.",
        "remove": "Delete a run or a probe, and record why.",
        "query": "Ask the store a named question, or SPARQL.",
    },
    "Start from something": {
        "demo": "See it all on a quadruped.",
        "init": "Write a starter spec.",
        "library": "List the bundled rewards, or print one.",
        "export": "Print a reward or the store as RDF or YAML.",
        "schema": "Print the JSON Schema, the shapes or the ontology.",
    },
}


class GroupedCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for commands in GROUPS.values() for name in commands]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])
