"""Did the policy do what was meant? Needs the `train` extra."""

from rewardkg.findings import import_extra

import_extra("gymnasium", "train")
