"""Declare a reward, check it, and compile it. Names are imported on first use, so that start-up is quick."""

import importlib
from typing import TYPE_CHECKING, Any

from rewardkg.checkout import find_subpackages_beside
from rewardkg.registration import register_environments

if TYPE_CHECKING:
    from rewardkg.api import check, compile, diff, load, save
    from rewardkg.audit.records import Conduct
    from rewardkg.audit.verification import Verification
    from rewardkg.compiler.results import RewardOutput, RewardState
    from rewardkg.compiler.reward import CompiledReward
    from rewardkg.envs.stacks import as_simulator
    from rewardkg.envs.wrappers import wrap
    from rewardkg.findings import (
        Finding,
        InvalidReward,
        MissingExtra,
        Report,
        RewardError,
        RewardKGError,
        SpecNotFound,
        StoreError,
    )
    from rewardkg.graph.convert import from_graph, to_graph
    from rewardkg.semantics.difference import Change, Difference
    from rewardkg.spec.environment import ByLabel, Dynamics, Ending, Environment, Parameter, Schedule, Signal, Wrapper
    from rewardkg.spec.models import (
        Constraint,
        Example,
        Expectation,
        Memory,
        Metric,
        Objective,
        Provenance,
        Return,
        RewardSpec,
        Term,
        Uncertainty,
    )
    from rewardkg.store.marks import Mark
    from rewardkg.store.queries import query
    from rewardkg.tracing.functions import trace
    from rewardkg.versions.marking import mark
    from rewardkg.versions.publishing import Publication, publish
    from rewardkg.versions.revising import revise
    from rewardkg.workflows.evaluating import EvaluationResult, evaluate
    from rewardkg.workflows.policies import TrainedPolicy, load_policy
    from rewardkg.workflows.probing import ProbeResult, probe
    from rewardkg.workflows.tuning import TuneResult, tune
    from rewardkg.workflows.verifying import verify

__all__ = [
    "ByLabel",
    "Change",
    "CompiledReward",
    "Conduct",
    "Constraint",
    "Difference",
    "Dynamics",
    "Ending",
    "Environment",
    "EvaluationResult",
    "Example",
    "Expectation",
    "Finding",
    "InvalidReward",
    "Mark",
    "Memory",
    "Metric",
    "MissingExtra",
    "Objective",
    "Parameter",
    "ProbeResult",
    "Provenance",
    "Publication",
    "Report",
    "Return",
    "RewardError",
    "RewardKGError",
    "RewardOutput",
    "RewardSpec",
    "RewardState",
    "Schedule",
    "Signal",
    "SpecNotFound",
    "StoreError",
    "Term",
    "TrainedPolicy",
    "TuneResult",
    "Uncertainty",
    "Verification",
    "Wrapper",
    "as_simulator",
    "check",
    "compile",
    "diff",
    "evaluate",
    "from_graph",
    "load",
    "load_policy",
    "mark",
    "probe",
    "publish",
    "query",
    "revise",
    "save",
    "to_graph",
    "trace",
    "tune",
    "verify",
    "wrap",
]
# Where each name is imported from, on first use. The rest are the spec's models.
_MODULES = {
    "api": ("check", "compile", "diff", "load", "save"),
    "audit.records": ("Conduct",),
    "audit.verification": ("Verification",),
    "compiler.results": ("RewardOutput", "RewardState"),
    "compiler.reward": ("CompiledReward",),
    "envs.stacks": ("as_simulator",),
    "envs.wrappers": ("wrap",),
    "findings": (
        "Finding",
        "InvalidReward",
        "MissingExtra",
        "Report",
        "RewardError",
        "RewardKGError",
        "SpecNotFound",
        "StoreError",
    ),
    "graph.convert": ("from_graph", "to_graph"),
    "semantics.difference": ("Change", "Difference"),
    "spec.environment": ("ByLabel", "Dynamics", "Ending", "Environment", "Parameter", "Schedule", "Signal", "Wrapper"),
    "store.marks": ("Mark",),
    "store.queries": ("query",),
    "tracing.functions": ("trace",),
    "workflows.evaluating": ("EvaluationResult", "evaluate"),
    "workflows.policies": ("TrainedPolicy", "load_policy"),
    "workflows.probing": ("ProbeResult", "probe"),
    "workflows.tuning": ("TuneResult", "tune"),
    "versions.marking": ("mark",),
    "versions.revising": ("revise",),
    "versions.publishing": ("Publication", "publish"),
    "workflows.verifying": ("verify",),
}


def __getattr__(name: str) -> Any:
    if name in ("replay", "returns"):
        return importlib.import_module(f"rewardkg.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rewardkg")
    if name not in __all__:
        raise AttributeError(f"module 'rewardkg' has no attribute {name!r}")
    home = next((module for module, names in _MODULES.items() if name in names), "spec.models")
    globals()[name] = getattr(importlib.import_module(f"rewardkg.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "replay", "returns"]


find_subpackages_beside()
register_environments()
