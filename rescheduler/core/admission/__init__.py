"""The API server's admission of a new pod, as far as the cluster's objects show it: one file for each plug-in.

`eviction/replacement.py` says which pod is asked about, and `eviction/refusals.py` puts the answers together.
"""
