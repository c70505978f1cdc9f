"""Did the policy do what was meant? Verdicts, confidence, comparisons and the report."""
