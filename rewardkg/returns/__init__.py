"""The mathematics of returns, and of finite MDPs."""

from rewardkg.returns.advantage import gae
from rewardkg.returns.estimate import Estimate
from rewardkg.returns.horizon import discounted_steps
from rewardkg.returns.mdp import FiniteMDP, Solution, evaluate, solve

__all__ = ["Estimate", "FiniteMDP", "Solution", "discounted_steps", "evaluate", "gae", "solve"]
