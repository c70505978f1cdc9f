"""What each command does from start to end, with no printing."""
