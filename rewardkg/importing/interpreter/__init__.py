"""Follow a user's Python without running it: each number that depends on the data becomes a formula.

The code's own objects are only read. What it writes is kept apart, a branch on the data is followed both ways, and a
library is only ever called with real arrays. Whatever is not known to be safe gives an unknown value, with its cause.
"""
