"""Sends the requests that `core.execution` asks for, for a rescue and a drain alike.

`actions.py` performs one action of a move, and `evictions.py` is the one place from which an eviction is sent.
`driver.py` runs an executor against the watched cluster.
"""
