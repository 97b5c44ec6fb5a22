# A dry run logs and counts its plans, and is granted no write of any kind. Set this to false to go live.
dryRun: true

image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: rescheduler
  # Empty: the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The flags of `rescheduler run`, in camelCase; docs/settings.md explains each. Durations are written as in Go.
settings:
  # Who is rescued.
  systemNamespace: kube-system
  criticalNamespaces: []
  criticalPriorityClasses: []
  criticalSelector: ""
  # Further schedulerNames that are profiles of kube-scheduler, as NAME or NAME=MostAllocated.
  schedulerProfiles: []
  # Who may be evicted, and which plan is chosen. Null: no limit.
  protectedNamespaces: []
  maxVictims: 10
  maxStranded: null
  prefer: landing
  podScheduledTimeout: 10m
  gracePeriod: null
  # Wait for room, or for a hold to lift, unless evicting would be quicker by more than this.
  patience: 30s
  # soft: a node is tainted NoSchedule only where a nomination cannot keep its room. hard: always.
  hold: soft
  # Pace. The program's own initial delay is 2m, for the old rescheduler's users.
  maxEvictionsPerHour: 100
  maxConcurrentRescues: 10
  pendingFor: 0s
  initialDelay: 0s
  housekeepingInterval: 10s
  # Change this only while no node is held: the admission policy lets the controller lift this key alone.
  taintKey: status-taint.cluster-autoscaler.kubernetes.io/rescheduler
  surgeTimeout: 5m
  requestTimeout: 30s
  chunkSize: 250
  watchTimeout: 30s
  leaderElect: true
  leaderElectLeaseDuration: 15s
  leaderElectRenewDeadline: 10s
  leaderElectRetryPeriod: 2s
  logLevel: info

# Grant the right to list KubeVirt's VirtualMachineInstances, so that a rescue can migrate a machine (docs/compatibility.md).
# Off by default, since a machine's spec can hold cloud-init secrets.
kubevirt:
  enabled: false

# Start a spare replica first where a budget allows no eviction, or for a workload's last Ready pod (docs/planning.md).
# This grants the right to scale.
surge:
  enabled: false
  # Count as opted in each Deployment that has a maxSurge, unless its annotation says "false".
  all: false
  # Also start a spare for a pod that its budget pins to a cordoned node, so that drains finish (docs/drain.md).
  onCordon: false
  # Owners that serve /scale, besides the built-in ones, and any kind that stands between one and its pods.
  customResources: []
  # - {apiGroup: argoproj.io, resource: rollouts}
  # - {apiGroup: kubevirt.io, resource: virtualmachineinstancereplicasets}  # with kubevirt.enabled
  # - {apiGroup: apps.openshift.io, resource: deploymentconfigs}
  # Also grant the right to raise the floor of KEDA's ScaledObjects.
  keda: false

# The PriorityClass rescheduler-critical (docs/install.md#gentle-mode). Uninstalling leaves it in place.
priorityClass:
  create: true

# Outside kube-system, a FlowSchema gives the Lease's renewals the API server's leader-election priority.
flowSchema:
  create: true

admissionPolicies:
  # Keep the class rescheduler-critical to the trusted namespaces.
  priorityClass: true
  # Narrow each patch right that the chart grants to the fields that it is meant for.
  writes: true

# After `helm uninstall` of a live release, a Job lifts any hold that is left.
uninstallHook:
  enabled: true
  # With no request it fits on a full cluster, and the scheduler preempts nobody for it.
  resources: {}

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

replicas: 2
podDisruptionBudget:
  enabled: true

# Memory grows with the number of pods: docs/performance.md has the table.
# There is no limit by default, so that a cluster's growth cannot kill its rescuer.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

# Nobody can rescue the rescuer.
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# A toleration for hard holds is always added.
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
# One that has no labelSelector gets the controller's own.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]

# The node's resolver and no mesh, since the pod that needs a rescue may be the cluster's DNS or the mesh itself.
dnsPolicy: Default
podLabels:
  sidecar.istio.io/inject: "false"
  istio.io/dataplane-mode: none
  kuma.io/sidecar-injection: disabled
podAnnotations:
  linkerd.io/inject: disabled
  consul.hashicorp.com/connect-inject: "false"
extraEnv: []

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Serves /metrics, /healthz and /readyz.
port: 9235
livenessProbe:
  httpGet:
    path: /healthz
    port: metrics
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet:
    path: /readyz
    port: metrics
  periodSeconds: 5
  timeoutSeconds: 5

service:
  enabled: false
  annotations: {}
# These two need the Prometheus Operator. A ServiceMonitor brings the Service with it.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your on-call can read docs/operations.md. Each alert links to its paragraph there.
  runbookUrl: docs/operations.md
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Sizes add-ons with the cluster (docs/sizing.md). Each gets a Deployment, a ServiceAccount and a Role of its own.
nanny:
  # The flags of `rescheduler nanny`, in camelCase. Unless given: `deployment` is the key, `container` is the
  # deployment, `namespace` is the system namespace, and `dryRun` is the chart's.
  addons: {}
  #   metrics-server:
  #     cpu: 40m
  #     extraCpu: 0.5m
  #     memory: 40Mi
  #     extraMemory: 4Mi
  #     threshold: 5
  # The rollout check briefly needs as much memory as the controller.
  resources:
    requests:
      cpu: 10m
      memory: 128Mi
