"""The built-in PPO, and one run of it. Needs the `train` extra."""

from rewardkg.common.findings import import_extra

import_extra("gymnasium", "train")
import_extra("torch", "train")
