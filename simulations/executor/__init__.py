"""The executor against a model of a cluster, on a fake clock. No control plane is needed.

`scenario.py` draws a cluster and its misfortunes from a seed, `cluster.py` plays Kubernetes, `api.py` answers the
executor's requests, late or never, `command.py` runs, kills and reruns the drain, and `invariants.py` judges it.
"""
