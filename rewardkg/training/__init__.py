"""The built-in PPO. Needs the `train` extra."""

from rewardkg.findings import import_extra

import_extra("gymnasium", "train")
import_extra("torch", "train")
