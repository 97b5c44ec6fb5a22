# Rendered from deploy/chart by: python -m tests.deploy.test_manifests
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "rescheduler-critical"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
value: 1000000000
preemptionPolicy: Never
description: The scheduler never preempts for these pods. The rescheduler makes their room, within disruption budgets.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "rescheduler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: rescheduler
      app.kubernetes.io/name: rescheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "rescheduler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
# Tells the commands what a dry run plans by. The controller does not read it, so keep it equal to the arguments below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: "rescheduler-settings"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
data:
  dry-run: "true"
  surge: "false"
  surge-all: "false"
  surge-on-cordon: "false"
  chunk-size: "250"
  hold: "soft"
  housekeeping-interval: "10s"
  initial-delay: "0s"
  leader-elect: "true"
  leader-elect-lease-duration: "15s"
  leader-elect-renew-deadline: "10s"
  leader-elect-retry-period: "2s"
  log-level: "info"
  max-concurrent-rescues: "10"
  max-evictions-per-hour: "100"
  max-victims: "10"
  patience: "30s"
  pending-for: "0s"
  pod-scheduled-timeout: "10m"
  prefer: "landing"
  request-timeout: "30s"
  surge-timeout: "5m"
  system-namespace: "kube-system"
  taint-key: "status-taint.cluster-autoscaler.kubernetes.io/rescheduler"
  watch-timeout: "30s"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "rescheduler-read"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "rescheduler-read"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "rescheduler-read"
subjects:
  - kind: ServiceAccount
    name: "rescheduler"
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "rescheduler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: 2
  strategy:
    # On a full cluster, an extra pod of this priority would be placed by preemption.
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: rescheduler
      app.kubernetes.io/name: rescheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: rescheduler
        app.kubernetes.io/name: rescheduler
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
        rescheduler.io/settings: rescheduler-settings
    spec:
      serviceAccountName: "rescheduler"
      # Time to lift every hold and hand the Lease over.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: true
      # A Service named rescheduler would otherwise set RESCHEDULER_* variables.
      enableServiceLinks: false
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: status-taint.cluster-autoscaler.kubernetes.io/rescheduler
          operator: Exists
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller
              app.kubernetes.io/instance: rescheduler
              app.kubernetes.io/name: rescheduler
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          nodeTaintsPolicy: Honor
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
      containers:
        - name: rescheduler
          image: "rescheduler:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [/rescheduler]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - run
            - --dry-run=true
            - --surge=false
            - --surge-all=false
            - --surge-on-cordon=false
            - --listen-address=:9235
            - --chunk-size=250
            - --hold=soft
            - --housekeeping-interval=10s
            - --initial-delay=0s
            - --leader-elect=true
            - --leader-elect-lease-duration=15s
            - --leader-elect-renew-deadline=10s
            - --leader-elect-retry-period=2s
            - --log-level=info
            - --max-concurrent-rescues=10
            - --max-evictions-per-hour=100
            - --max-victims=10
            - --patience=30s
            - --pending-for=0s
            - --pod-scheduled-timeout=10m
            - --prefer=landing
            - --request-timeout=30s
            - --surge-timeout=5m
            - --system-namespace=kube-system
            - --taint-key=status-taint.cluster-autoscaler.kubernetes.io/rescheduler
            - --watch-timeout=30s
          ports:
            - name: metrics
              containerPort: 9235
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "rescheduler-nodes"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == "system:serviceaccount:kube-system:rescheduler"
  validations:
    - message: rescheduler may change nothing on a node but its own taint and annotation
      expression: |-
        dyn(object.spec).all(k, k in ["taints"] || k in dyn(oldObject.spec) && dyn(object.spec)[k] == dyn(oldObject.spec)[k])
        && dyn(oldObject.spec).all(k, k in ["taints"] || k in dyn(object.spec))
        && dyn(object.metadata).all(k, k in ["annotations","generation","managedFields"] || k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])
        && dyn(oldObject.metadata).all(k, k in ["annotations","generation","managedFields"] || k in dyn(object.metadata))
    - message: rescheduler may change no annotation but rescheduler.io/hold
      expression: |-
        dyn(object.metadata.?annotations.orValue({})).all(k, k in ["rescheduler.io/hold"] || k in dyn(oldObject.metadata.?annotations.orValue({})) && dyn(object.metadata.?annotations.orValue({}))[k] == dyn(oldObject.metadata.?annotations.orValue({}))[k])
        && dyn(oldObject.metadata.?annotations.orValue({})).all(k, k in ["rescheduler.io/hold"] || k in dyn(object.metadata.?annotations.orValue({})))
    - message: rescheduler may change no taint but its own
      expression: |-
        object.spec.?taints.orValue([]).filter(t, t.key != "status-taint.cluster-autoscaler.kubernetes.io/rescheduler")
        == oldObject.spec.?taints.orValue([]).filter(t, t.key != "status-taint.cluster-autoscaler.kubernetes.io/rescheduler")
    - message: a hold is PreferNoSchedule or NoSchedule, since NoExecute would evict past every budget
      expression: |-
        object.spec.?taints.orValue([]).all(t, t.key != "status-taint.cluster-autoscaler.kubernetes.io/rescheduler"
          || t.effect in ["PreferNoSchedule", "NoSchedule"] || t in oldObject.spec.?taints.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "rescheduler-pods"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status]
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == "system:serviceaccount:kube-system:rescheduler"
  validations:
    - message: rescheduler may change nothing on a pod but its tolerations and its nomination
      expression: |-
        dyn(object.spec).all(k, k in ["tolerations"] || k in dyn(oldObject.spec) && dyn(object.spec)[k] == dyn(oldObject.spec)[k])
        && dyn(oldObject.spec).all(k, k in ["tolerations"] || k in dyn(object.spec))
        && dyn(object.metadata).all(k, k in ["annotations","generation","managedFields"] || k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])
        && dyn(oldObject.metadata).all(k, k in ["annotations","generation","managedFields"] || k in dyn(object.metadata))
        && dyn(object.status).all(k, k in ["nominatedNodeName"] || k in dyn(oldObject.status) && dyn(object.status)[k] == dyn(oldObject.status)[k])
        && dyn(oldObject.status).all(k, k in ["nominatedNodeName"] || k in dyn(object.status))
    - message: rescheduler may change no annotation of a pod
      expression: object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})
    - message: rescheduler may add no toleration but the one for the hold of this pod or its group
      expression: |-
        object.spec.?tolerations.orValue([]).all(t, t in oldObject.spec.?tolerations.orValue([])
          || t.?key.orValue("") == "status-taint.cluster-autoscaler.kubernetes.io/rescheduler"
          && t.?operator.orValue("") == "Equal" && t.?effect.orValue("") == "NoSchedule"
          && (t.?value.orValue("") == dyn(object).metadata.uid
            || has(dyn(object).spec.schedulingGroup) || has(dyn(object).spec.workloadRef)
            || "kueue.x-k8s.io/pod-group-name" in object.metadata.?annotations.orValue({})
            || ["jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/group-key", "kueue.x-k8s.io/pod-group-name",
              "ray.io/worker-group-replica-name"].exists(key, key in object.metadata.?labels.orValue({}))))
    - message: rescheduler may nominate a node only for a pod that never preempts
      expression: |-
        object.status.?nominatedNodeName.orValue("") == oldObject.status.?nominatedNodeName.orValue("")
        || object.spec.?preemptionPolicy.orValue("") == "Never"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "rescheduler-priority-class"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system"]
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: object.spec.?priorityClassName.orValue("") != "rescheduler-critical"
      message: >-
        the class rescheduler-critical is kept to trusted namespaces;
        ask the cluster's operator to add this one to the rescheduler's settings.criticalNamespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "rescheduler-nodes"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: "rescheduler-nodes"
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "rescheduler-pods"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: "rescheduler-pods"
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "rescheduler-priority-class"
  labels:
    app.kubernetes.io/instance: rescheduler
    app.kubernetes.io/name: rescheduler
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: "rescheduler-priority-class"
  validationActions: [Deny]
