"""The public names. `__init__.py` reads this list, and imports each on first use."""

from . import replay as replay, returns as returns
from .checking.api import check as check, compile as compile, diff as diff, load as load, save as save
from .common.findings import (
    Finding as Finding,
    InvalidReward as InvalidReward,
    MissingExtra as MissingExtra,
    Report as Report,
    RewardError as RewardError,
    RewardKGError as RewardKGError,
    SpecNotFound as SpecNotFound,
    StoreError as StoreError,
    TrainingStopped as TrainingStopped,
)
from .compiler.results import RewardOutput as RewardOutput, RewardState as RewardState
from .compiler.reward import CompiledReward as CompiledReward
from .envs.stacks import as_simulator as as_simulator
from .envs.wrappers import wrap as wrap
from .evaluation.evaluate import EvaluationResult as EvaluationResult, evaluate as evaluate
from .exploits.probe import ProbeResult as ProbeResult, probe as probe
from .exploits.tune import tune as tune
from .exploits.tuned import TuneResult as TuneResult
from .graph.convert import from_graph as from_graph, to_graph as to_graph
from .importing.syncing.sync import SyncResult as SyncResult, sync as sync
from .importing.tasks import import_reward as import_reward
from .importing.tracing.functions import trace as trace
from .reports.report import report as report
from .semantics.difference import Change as Change, Difference as Difference
from .simulators.policies.loader import TrainedPolicy as TrainedPolicy, load_policy as load_policy
from .simulators.protocol import Simulator as Simulator
from .simulators.verify import verify as verify
from .spec.environment import (
    ByLabel as ByLabel,
    Dynamics as Dynamics,
    Ending as Ending,
    Environment as Environment,
    Parameter as Parameter,
    Schedule as Schedule,
    Signal as Signal,
    Wrapper as Wrapper,
)
from .spec.models import (
    Constraint as Constraint,
    Example as Example,
    Expectation as Expectation,
    Memory as Memory,
    Metric as Metric,
    Objective as Objective,
    Provenance as Provenance,
    Return as Return,
    RewardSpec as RewardSpec,
    Term as Term,
    Uncertainty as Uncertainty,
)
from .store.marks import Mark as Mark
from .store.queries import query as query
from .training.compare import ComparisonResult as ComparisonResult, compare as compare
from .training.train import train as train
from .training.watching.monitor import TrainingMonitor as TrainingMonitor
from .verdicts.records import Conduct as Conduct
from .verdicts.training_records import Alarm as Alarm, Steered as Steered
from .verdicts.verification import Verification as Verification
from .versions.marking import mark as mark
from .versions.publishing import Publication as Publication, publish as publish
from .versions.revising import revise as revise

__version__: str
