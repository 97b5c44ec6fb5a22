"""`rescheduler drain`, once its forecast has said that it can be done: a cordon around `live.execution`.

`run.py` starts and stops everything in order, on the watches of `connection.py`. `nodes.py` cordons the nodes and keeps
the records on them, and `journal.py` writes the audit records.
"""
