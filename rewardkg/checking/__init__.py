"""`load`, `check`, `compile` and `diff`; finding the specs that a command names; summaries of a reward."""
