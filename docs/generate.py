"""Rewrite the parts of the manual that come from the code: `make docs`. A test fails if they are out of date."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import pyoxigraph
import typer
from pydantic import BaseModel
from rdflib import RDFS, Graph, URIRef

import rewardkg
from rewardkg import ontology
from rewardkg.cli import app
from rewardkg.cli.overview import GROUPS
from rewardkg.graph.vocabulary import RKG
from rewardkg.integrations import isaaclab, mjlab, sb3
from rewardkg.store.queries import PREFIXES
from rewardkg.validators.rules import all_rules

# The links that the diagram shows. Those with a subject here have no single domain in the ontology.
LINKS = """versionOf environment signal ending baseTerm shapingTerm Term.reads returnDefinition discount constraint
RewardVersion.objective metric trainedOn judgedUnder markedVersion
Run.policy baseline Run.claim supportedBy Policy.metricEstimate
Estimate.uncertainty standing ofVersion Comparison.claim"""
FOR_OUR_OWN_SIMULATORS = ("setup", "uses_one_core", "has_masks", "robot", "reward_check")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def rules():
    link = "[`{0}`](../validators/rules/{0}.md)".format
    by_severity = sorted(all_rules().values(), key=lambda rule: rule.severity)
    return table(["Rule", "Severity", "Fires when"], [[link(r.name), r.severity, r.what] for r in by_severity])


def questions():
    rows = []
    for name, text in ontology.questions().items():
        columns = ", ".join(variable.value for variable in pyoxigraph.Store().query(text, prefixes=PREFIXES).variables)
        rows.append([f"[`{name}`](../ontology/queries/{name}.rq)", text.split("\n")[0][2:], columns])
    return table(["Name", "Question", "Columns"], rows)


def diagram():
    terms, edges = Graph().parse(data=ontology.turtle()), []
    for link in LINKS.split():
        subject, _, name = link.rpartition(".")
        domain, range_ = (terms.value(RKG[name], end) for end in (RDFS.domain, RDFS.range))
        edges.append(f"    {subject or domain.fragment} -- {name} --> {range_.fragment}")
    for kind in ("BaseTerm", "DiscountedReturn", "ShapingTerm", "ObjectiveMet", "Safe", "Preferred"):
        parents = [one for one in terms.objects(RKG[kind], RDFS.subClassOf) if isinstance(one, URIRef)]
        edges += [f"    {kind} -. is a .-> {parent.fragment}" for parent in parents]
    return "\n".join(["```mermaid", "flowchart LR", *edges, "```"])


def commands():
    """An argument that several commands share is explained under the first of them."""
    parts, explained = [], {}
    for name in (name for group in GROUPS.values() for name in group):
        command = typer.main.get_command(app).commands[name]
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        rows = [
            [f"`{one.metavar or '|'.join(choices(command, one)) or one.name.upper()}`", one.help or "", default(one)]
            for one in arguments
        ]
        for option in (one for one in command.params if one not in arguments):
            value = (
                ""
                if option.is_flag
                else " " + (option.metavar or "|".join(choices(command, option)) or option.name.upper())
            )
            words, _, stated = (option.help or "").partition("  [default: ")
            rows.append([f"`{', '.join(option.opts)}{value}`", words, stated.rstrip("]") or default(option)])
        own, shared = [], {}
        for row in rows:
            if (first := explained.setdefault(tuple(row), name)) == name:
                own.append(row)
            else:
                shared.setdefault(first, []).append(row[0].split()[0].rstrip("`,") + "`")
        also = " ".join(f"As for `{first}`: {', '.join(flags)}." for first, flags in shared.items())
        text = [f"### `{name}`", command.help, own and table(["Argument", "Meaning", "Default"], own), also]
        parts.append("\n\n".join(filter(None, text)))
    return "\n\n".join(parts)


def choices(command, parameter):
    def texts(hint):
        return [hint] if isinstance(hint, str) else [text for part in typing.get_args(hint) for text in texts(part)]

    return texts(typing.get_type_hints(inspect.unwrap(command.callback))[parameter.name])


def default(parameter):
    return "" if parameter.default is None or parameter.default is False else str(parameter.default)


def call(name, function):
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([one for one in parameters if one.name != 'self'])}"


def members(kind):
    """Of a result: its fields, properties and methods."""
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    hidden = FOR_OUR_OWN_SIMULATORS if kind is rewardkg.Simulator else ()
    fields += ["num_envs", "action_space"] if hidden else []
    own = {
        name: value for name, value in vars(kind).items() if not name.startswith("_") and name not in (*fields, *hidden)
    }
    return fields + [call(name, value) if inspect.isfunction(value) else name for name, value in own.items()]


def public():
    for module in (rewardkg, rewardkg.replay, rewardkg.returns, isaaclab, mjlab, sb3):
        prefix = module.__name__.removeprefix("rewardkg").lstrip(".")
        yield from ((f"{prefix}.{name}".lstrip("."), getattr(module, name)) for name in module.__all__)


def summary(thing):
    text = inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0]
    return "" if text.startswith(f"{thing.__name__}(") else " ".join(text.split())


def functions():
    found = ((name, one) for name, one in public() if inspect.isfunction(one))
    return table(["Function", "Does"], [[f"`{call(name, one)}`", summary(one)] for name, one in found])


def classes():
    found = ((n, one) for n, one in public() if inspect.isclass(one) and not issubclass(one, BaseModel | Exception))
    rows = [[f"`{name}`", ", ".join(f"`{member}`" for member in members(one)), summary(one)] for name, one in found]
    return table(["Class", "Members", "Notes"], rows)


def models():
    return ", ".join(f"`{name}`" for name, one in public() if inspect.isclass(one) and issubclass(one, BaseModel))


def errors():
    found = ((name, one) for name, one in public() if inspect.isclass(one) and issubclass(one, Exception))
    return table(["Error", "Meaning"], [[f"`{name}`", summary(one)] for name, one in found])


def regenerated(text):
    marked = r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda match: f"{match[1]}{globals()[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(regenerated(page.read_text(encoding="utf-8")), encoding="utf-8")
