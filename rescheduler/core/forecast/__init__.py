"""What follows a set of evictions. Only this package scores nodes or places a pod.

`judge.py` says whether each replacement is made, admitted and lands, by playing futures (`future.py`) and keeping the
worst (`aftermath.py`). `apply.py` changes the cluster as a plan says, and `recovery.py` lets time pass afterwards.
`scheduling.py` is what kube-scheduler does by itself for pods that no eviction of ours sends it.
"""
