"""What a drain leaves in the cluster: the records on its nodes, and its placeholders.

Its plan comes from `core.planner.vacate`, and `core.execution` carries it out.
"""
