"""The search for the cheapest set of victims that makes room for one pod.

`cluster.py` orders nodes by a lower bound, and `node.py` branches over the victims on one. `lower_bounds.py` and
`sharper_bounds.py` rule most nodes out, and `knock_on.py` guides a second try where they fail.
"""
