"""Did the policy do what was meant? Episodes to figures to a verdict, with no I/O."""
