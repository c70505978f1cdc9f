"""One of two processes that steer together, each on episodes of its own. `test_monitor.py` runs this."""

import json
import sys

import numpy as np
import torch.distributed
from test_monitor import costly

import rewardkg

monitor = rewardkg.TrainingMonitor(costly(), 2 * 32 * 1024, steer=True, verbose=False)
rank = int(sys.argv[2])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
reward, random = rewardkg.compile(costly(), metrics=True, live=monitor.weights), np.random.default_rng(rank)
reward.reset({"x": np.zeros(32)})
changes = [(0, monitor.weights)]
for step in range(1024):
    signals = {"x": random.normal(0, 0.1, 32), "y": random.normal(0, (1 + rank) * np.exp(-step / 150), 32)}
    out = reward.step(signals)
    monitor.update(out, signals["y"])
    reward.set(monitor.weights)
    reward.reset(signals, out.truncated)
    if monitor.weights != changes[-1][1]:
        changes.append((step, monitor.weights))
print(json.dumps({"steps": monitor.steps, "changes": changes}))
torch.distributed.destroy_process_group()
