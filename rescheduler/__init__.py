"""Gets a critical pod running on a full Kubernetes cluster with the least harm.

The command line, its JSON output and the metrics are the public surface. The modules of this package are internal.
"""

__version__ = "0.2.0"
