# Rendered from deploy/chart by: python -m tests.deploy.test_manifests
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "rescheduler-rescue"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "rescheduler-rescue"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "rescheduler-rescue"
subjects:
  - kind: ServiceAccount
    name: "rescheduler"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "rescheduler-state"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rescheduler]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rescheduler]
    verbs: [create, get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "rescheduler-state"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "rescheduler-state"
subjects:
  - kind: ServiceAccount
    name: "rescheduler"
    namespace: "kube-system"
