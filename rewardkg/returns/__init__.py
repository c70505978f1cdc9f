"""The mathematics of returns, and of finite MDPs."""

from rewardkg.returns.mdp import FiniteMDP, Solution, evaluate, solve
from rewardkg.returns.risk import cvar, exponential_utility, mean_variance
from rewardkg.returns.targets import (
    average_reward,
    differential_returns,
    discounted_returns,
    gae,
    hindsight_goals,
    lambda_returns,
    n_step_returns,
    td_errors,
)

__all__ = [
    "FiniteMDP",
    "Solution",
    "average_reward",
    "cvar",
    "differential_returns",
    "discounted_returns",
    "evaluate",
    "exponential_utility",
    "gae",
    "hindsight_goals",
    "lambda_returns",
    "mean_variance",
    "n_step_returns",
    "solve",
    "td_errors",
]
