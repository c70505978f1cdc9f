"""Gymnasium: the bundled quadruped, reading signals from a step, and `wrap`. Needs the `train` extra."""

from rewardkg.findings import import_extra

import_extra("gymnasium", "train")

from rewardkg.envs.wrappers import wrap  # noqa: E402

__all__ = ["wrap"]
