"""Carries moves out, with no I/O and no clock.

`move.py` is the machine that surges, evicts and scales back, and `replacements.py` follows what comes in each pod's
place. A rescue wraps both in its hold. `executor.py` runs them for many pods side by side: `backlog.py` has the pods
that wait, `pacing.py` says which of them may begin, `trust.py` how many at once, `rooms.py` which nodes are held, and
`wholeness.py` when a workload has recovered.
"""
