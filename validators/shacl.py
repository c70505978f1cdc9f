"""Run shapes with pySHACL, and turn its report into findings."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

import pyshacl
from pyshacl.errors import ReportableRuntimeError
from rdflib import SH, Graph
from rdflib.term import Node as Term

from rewardkg import shapes
from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, error, invalid, warning
from rewardkg.expr import syntax
from rewardkg.graph.vocabulary import RKG
from rewardkg.spec.trees import Trees


class Result(NamedTuple):
    shape: Term
    focus: Term
    value: Term | None
    severity: Term
    message: str


@functools.cache
def shapes_graph() -> Graph:
    return Graph(bind_namespaces="core").parse(data=shapes.principles(), format="turtle")


def results(graph: Graph, shacl_graph: Graph, advanced: bool = False) -> list[Result]:
    """Raises InvalidReward if the shapes cannot be run."""
    try:
        _, report, _ = pyshacl.validate(
            graph, shacl_graph=shacl_graph, inference="none", inplace=True, advanced=advanced
        )
        if isinstance(report, Exception):
            raise report
    except RecursionError:
        message = "definitions and memory are chained too deeply for the shapes to follow"
        raise InvalidReward([invalid(message, Place())]) from None
    except (ReportableRuntimeError, TypeError, ArithmeticError, re.error) as fault:
        raise InvalidReward([invalid(f"the shapes cannot be run on this graph: {fault}", Place())]) from None
    found = []
    for result in report.objects(None, SH.result):
        shape, focus, value, severity, message = (
            report.value(result, key)
            for key in (SH.sourceShape, SH.focusNode, SH.value, SH.resultSeverity, SH.resultMessage)
        )
        found.append(Result(shape, focus, value, severity, str(message or "this breaks the rule")))
    return found


def violations(graph: Graph, paths: dict[Term, KeyPath], trees: Trees) -> list[Finding]:
    """Run the shapes on a graph.

    `paths` places nodes in the spec. A node at fault that is no part of it is added under its own IRI.
    """
    try:
        found = results(graph, shapes_graph())
    except InvalidReward as fault:
        return fault.findings
    findings = []
    for shape, focus, value, severity, message in found:
        rule, keys, help = (shapes_graph().value(shape, key) for key in (RKG.rule, RKG.pointsAt, RKG.help))
        if value is not None and _is_term(value, paths) and not _is_term(focus, paths):
            focus, value = value, focus
        if focus not in paths:
            message += f": {focus.n3()}"
        path = (*paths.setdefault(focus, (str(focus),)), *(str(keys).split("/") if keys else ()))
        finding = warning if severity == SH.Warning else error
        findings.append(finding(str(rule), message, narrowed(graph, trees, path, value), str(help)))
    return sorted(set(findings), key=lambda finding: (str(finding.place), finding.place.span or (), finding.message))


def _is_term(node: Term, paths: Mapping[Term, KeyPath]) -> bool:
    return len(path := paths.get(node, ())) == 2 and path[0] in ("base", "shaping")


def narrowed(graph: Graph, trees: Trees, path: KeyPath, culprit: Term | None) -> Place:
    """Where an expression names the node that a shape objects to, or else the place as a whole."""
    name = culprit and (
        graph.value(culprit, RKG.name) or graph.value(culprit, RKG.operator) or str(culprit).removeprefix(RKG)
    )
    for inner in (path, (*path, "expr"), (*path, "potential")):
        for tree, _ in syntax.walk(trees.parsed[inner]) if inner in trees.parsed else ():
            if str(name) in (getattr(tree, "name", ""), getattr(tree, "operator", "")):
                return Place(inner, tree.span)
    return Place(path, on_key=len(path) == 2 and path[0] in ("base", "shaping"))
