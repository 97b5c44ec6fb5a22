"""A model of kube-scheduler's default profile: where a pod fits, and which node it gets. Start at fit.py.

`filters` holds the rules, `profile` lists them, `scoring` picks among the nodes that pass, and `preemption` says whom
the scheduler would delete for a pod that fits nowhere. Where it chooses at random, the forecast is given the choices.
"""
