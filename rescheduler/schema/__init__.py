"""Validation of outside data: Kubernetes objects, the formats that we store, and settings.

The three folders do not import each other, and the only I/O is reading `--config`. Start with `kubernetes/kinds.py`.
"""
