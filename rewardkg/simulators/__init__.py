"""The `Simulator` protocol, the one rollout over it, policies, and `verify`."""
