apiVersion: v2
name: rescheduler
description: Gets a critical pod running on a full Kubernetes cluster with the least harm
type: application
version: 0.2.0
appVersion: "0.2.0"
# The first release with ValidatingAdmissionPolicy v1.
kubeVersion: ">=1.30.0-0"
keywords: [scheduling, preemption, eviction, disruption-budget]
