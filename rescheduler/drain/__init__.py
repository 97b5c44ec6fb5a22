"""Carries out `drain` and `make-room` on the live cluster, once the forecast has said that it can be done.

`run.py` starts and stops everything in order, on the watches of `connection.py`. `nodes.py` claims and cordons the
nodes, `holds.py` keeps room for a pod, and `journal.py` writes the audit records. `scale_up.py` has the steps that
--scale-up adds, `roll.py` those of --exec, and `make_room.py` those of `make-room`.
"""
