"""The executor against a model of a cluster, on a fake clock. No control plane is needed.

`scenario.py` draws a cluster and its misfortunes from a seed, and `crowding.py` one in which room is short.
`cluster.py` plays Kubernetes, `api.py` answers the executor's requests, late or never, and `holds.py` keeps its holds.
`command.py` runs, kills and reruns `drain` or `make-room`. `invariants.py` judges it, with `pace.py` and `chains.py`.
"""
