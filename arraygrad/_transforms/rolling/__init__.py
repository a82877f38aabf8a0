"""Rolling plain Python loops: under jit, one traced step stands for all that remain.

A twin asks `policy` at the head of each loop. `passes` traces the body once for each path through
it, `state` says what the steps hand on, and `roller` makes the loop and puts its results in place.
Whatever goes wrong, the twin just goes on with the loop itself, which unrolls it.
"""
