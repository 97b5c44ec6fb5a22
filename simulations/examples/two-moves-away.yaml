# Eight GPUs are free, on three nodes. Only gpu-a can be cleared, and its pod needs five: one more must move first.
apiVersion: v1
kind: List
items:
- kind: Pod
  metadata:
    namespace: ml
    name: llm-1
    labels: {app: llm}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: llm, controller: true}]
  spec:
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 8}}}]
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}

- kind: Node
  metadata: {name: gpu-a, labels: {kubernetes.io/hostname: gpu-a}}
  status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- kind: Pod
  metadata:
    namespace: ml
    name: rank-1
    labels: {app: rank}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: rank, controller: true}]
  spec:
    nodeName: gpu-a
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 5}}}]

- kind: Node
  metadata: {name: gpu-b, labels: {kubernetes.io/hostname: gpu-b}}
  status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- kind: Pod
  metadata:
    namespace: lab
    name: notebook-1
    labels: {app: notebook}
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: notebook, controller: true}]
  spec:
    nodeName: gpu-b
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 3}}}]
- kind: Pod
  metadata:
    namespace: ml
    name: embed-1
    labels: {app: embed}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, controller: true}]
  spec:
    nodeName: gpu-b
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 2}}}]

- kind: Node
  metadata: {name: gpu-c, labels: {kubernetes.io/hostname: gpu-c}}
  status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- kind: Pod
  metadata:
    namespace: lab
    name: notebook-2
    labels: {app: notebook}
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: notebook, controller: true}]
  spec:
    nodeName: gpu-c
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 6}}}]

- kind: Node
  metadata: {name: gpu-d, labels: {kubernetes.io/hostname: gpu-d}}
  status: {allocatable: {cpu: 64, nvidia.com/gpu: 8, pods: 110}, conditions: [{type: Ready, status: "True"}]}
- kind: Pod
  metadata:
    namespace: ml
    name: rank-2
    labels: {app: rank}
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: rank, controller: true}]
  spec:
    nodeName: gpu-d
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 5}}}]
- kind: Pod
  metadata:
    namespace: ml
    name: embed-2
    labels: {app: embed}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, controller: true}]
  spec:
    nodeName: gpu-d
    containers: [{name: main, resources: {requests: {nvidia.com/gpu: 3}}}]

- {kind: ReplicaSet, metadata: {namespace: ml, name: llm}, spec: {replicas: 1}}
- {kind: ReplicaSet, metadata: {namespace: ml, name: rank}, spec: {replicas: 2}}
- {kind: ReplicaSet, metadata: {namespace: ml, name: embed}, spec: {replicas: 2}}
- {kind: ReplicaSet, metadata: {namespace: lab, name: notebook}, spec: {replicas: 2}}

- kind: PodDisruptionBudget
  metadata: {namespace: ml, name: rank}
  spec: {minAvailable: 1, selector: {matchLabels: {app: rank}}}
  status: {disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2}
