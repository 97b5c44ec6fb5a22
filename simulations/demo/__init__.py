"""`make demo`: a rescue and a drain on a throwaway control plane, each beside what Kubernetes does alone."""
