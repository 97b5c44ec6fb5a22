"""Carries moves out, with no I/O and no clock.

`move.py` is the machine that surges, evicts and scales back. `replacements.py` follows each evicted pod's replacement,
`wholeness.py` says when its workload has recovered, and `pacing.py` which moves may begin meanwhile.
"""
