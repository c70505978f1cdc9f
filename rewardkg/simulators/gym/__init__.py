"""Gymnasium's environments, and Stable-Baselines3's batches of them, as a `Simulator`. Needs the `sim` extra."""

from rewardkg.common.findings import import_extra

import_extra("gymnasium", "sim")
