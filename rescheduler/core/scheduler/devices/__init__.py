"""The model of how kube-scheduler allocates devices. `filters/dynamic_resources.py` puts it to use."""
