"""Proposes victims, asks `core.forecast` what would follow, and returns a plan.

`room.py` makes room for one pod: `search/` finds sets of victims, `evaluate.py` says whether one is safe, and
`reservation.py` which hold keeps the room. `vacate.py` empties nodes.
The same snapshot always gives the same plan, and the cluster is left as it was.
"""
