"""Moves a pod that cannot be spared: one more replica (the spare), the eviction, then the old size again.

Read `scale_up.py` first, then `scale_back.py`. A field's old value is stored before the field is raised, in the
controller's ledger or on a drain's nodes, so that another process can restore it. Every write is conditional, so none
overrides someone else's change.
"""
