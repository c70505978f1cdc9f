"""Run the shapes with pySHACL, and turn its report into findings."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

import pyshacl
from pyshacl.errors import ReportableRuntimeError
from rdflib import SH, Graph
from rdflib.term import Node as Term

from rewardkg import shapes
from rewardkg.expr import syntax
from rewardkg.findings import Finding, KeyPath, Place, error, invalid, warning
from rewardkg.graph.vocabulary import RKG
from rewardkg.spec.trees import Trees


@functools.cache
def shapes_graph() -> Graph:
    return Graph(bind_namespaces="core").parse(data=shapes.turtle(), format="turtle")


def violations(graph: Graph, paths: dict[Term, KeyPath], trees: Trees) -> list[Finding]:
    """`paths` places nodes in the spec. A node at fault that is no part of it is added under its own IRI."""
    try:
        _, report, _ = pyshacl.validate(graph, shacl_graph=shapes_graph(), inference="none", inplace=True)
        if isinstance(report, Exception):
            raise report
    except RecursionError:
        return [invalid("definitions and memory are chained too deeply for the shapes to follow", Place())]
    except (ReportableRuntimeError, TypeError, ArithmeticError, re.error) as fault:
        return [invalid(f"the shapes cannot be run on this graph: {fault}", Place())]

    findings = []
    for result in report.objects(None, SH.result):
        shape, focus, value = (report.value(result, key) for key in (SH.sourceShape, SH.focusNode, SH.value))
        rule, keys, help = (shapes_graph().value(shape, key) for key in (RKG.rule, RKG.pointsAt, RKG.help))
        message = str(report.value(result, SH.resultMessage))
        if _is_term(value, paths) and not _is_term(focus, paths):
            focus, value = value, focus
        if focus not in paths:
            message += f": {focus.n3()}"
        path = (*paths.setdefault(focus, (str(focus),)), *(str(keys).split("/") if keys else ()))
        finding = warning if report.value(result, SH.resultSeverity) == SH.Warning else error
        findings.append(finding(str(rule), message, _narrowed(graph, trees, path, value), str(help)))
    return sorted(set(findings), key=lambda finding: (str(finding.place), finding.place.span or (), finding.message))


def _is_term(node: Term, paths: Mapping[Term, KeyPath]) -> bool:
    return len(path := paths.get(node, ())) == 2 and path[0] in ("base", "shaping")


def _narrowed(graph: Graph, trees: Trees, path: KeyPath, culprit: Term | None) -> Place:
    """Where an expression names the node that a shape objects to, or else the place as a whole."""
    name = culprit and (
        graph.value(culprit, RKG.name) or graph.value(culprit, RKG.operator) or str(culprit).removeprefix(RKG)
    )
    for inner in (path, (*path, "expr"), (*path, "potential")):
        for tree, _ in syntax.walk(trees.parsed[inner]) if inner in trees.parsed else ():
            if str(name) in (getattr(tree, "name", ""), getattr(tree, "operator", "")):
                return Place(inner, tree.span)
    return Place(path, on_key=len(path) == 2 and path[0] in ("base", "shaping"))
