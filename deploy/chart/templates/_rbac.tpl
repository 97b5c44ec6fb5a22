{{/*
A role and its binding to one of our accounts. Takes root, name, account and rules (as YAML), and optionally
annotations. With a namespace it is a Role there, and without one a ClusterRole.
*/}}
{{- define "rescheduler.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "rescheduler.metadata" . }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "rescheduler.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ include "rescheduler.namespace" .root | quote }}
{{- end }}

{{/* Everything that a plan depends on. Takes root and verbs. */}}
{{- define "rescheduler.rules.read" -}}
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
  verbs: {{ .verbs }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: {{ .verbs }}
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: {{ .verbs }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: {{ .verbs }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: {{ .verbs }}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: {{ .verbs }}
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: {{ .verbs }}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: {{ .verbs }}
{{- if .root.Values.surge.enabled }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: {{ .verbs }}
{{- end }}
{{- end }}

{{- define "rescheduler.rules.watch" -}}
{{ include "rescheduler.rules.read" (dict "root" . "verbs" "[list, watch]") }}
{{- if dig "enabled" false (.Values.kubevirt | default dict) }}
- apiGroups: [kubevirt.io]
  resources: [virtualmachineinstances]
  verbs: [list]
{{- end }}
{{- if .Values.surge.enabled }}
{{- include "rescheduler.rules.customOwners" . }}
{{- end }}
{{- end }}

{{- define "rescheduler.rules.customOwners" -}}
{{- range .Values.surge.customResources }}
- apiGroups: [{{ .apiGroup | quote }}]
  resources: [{{ .resource | quote }}]
  verbs: [list]
{{- end }}
{{- end }}

{{- define "rescheduler.rules.rescue" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods, pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events, pods/eviction]
  verbs: [create]
{{- end }}

{{/* Server-side apply, a patch, can create an object by name, which a POST cannot. The Lease is renewed by update. */}}
{{- define "rescheduler.rules.state" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [rescheduler]
  verbs: [create, get, list, patch, watch]
{{- if .Values.settings.leaderElect }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [rescheduler]
  verbs: [create, get, patch, update]
{{- end }}
{{- end }}

{{- define "rescheduler.rules.surge" -}}
- apiGroups: [apps]
  resources: [deployments/scale, replicasets/scale]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [replicationcontrollers/scale]
  verbs: [get, patch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, patch]
{{- range .Values.surge.customResources }}
- apiGroups: [{{ .apiGroup | quote }}]
  resources: [{{ printf "%s/scale" .resource | quote }}]
  verbs: [get, patch]
{{- end }}
{{- if .Values.surge.keda }}
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, patch]
{{- end }}
{{- end }}

{{- define "rescheduler.rules.release" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
{{- if .Values.surge.enabled }}
{{ include "rescheduler.rules.surge" . }}
# To see whether someone else has changed a workload's size since.
- apiGroups: [apps]
  resources: [deployments, replicasets]
  verbs: [list]
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [list]
{{- include "rescheduler.rules.customOwners" . }}
{{- end }}
{{- end }}

{{- define "rescheduler.rules.ledger" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [rescheduler]
  verbs: [get, patch]
{{- end }}
