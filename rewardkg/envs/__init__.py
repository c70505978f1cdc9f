"""Gymnasium: the bundled quadruped, reading signals from a step, and `wrap`. Needs the `train` extra."""

from rewardkg.common.findings import import_extra

import_extra("gymnasium", "sim")
