"""`train` and `compare`: runs of the built-in PPO, here or on a cluster, and figures from any trainer."""
