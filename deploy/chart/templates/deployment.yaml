{{- if and (not .Values.dryRun) (not .Values.settings.leaderElect) (gt (int .Values.replicas) 1) }}
{{- fail "settings.leaderElect is false, so every replica would evict; set replicas to 1, or turn it on" }}
{{- end }}
{{- if and .Values.surge.onCordon (not .Values.surge.enabled) }}
{{- fail "surge.onCordon needs surge.enabled" }}
{{- end }}
{{- if and .Values.surge.all (not .Values.surge.enabled) }}
{{- fail "surge.all needs surge.enabled, which grants the right to scale" }}
{{- end }}
{{- $name := include "rescheduler.fullname" . }}
{{- $namespace := include "rescheduler.namespace" . }}
{{- $selector := include "rescheduler.selectorLabels" . | fromYaml }}
{{- $switches := dict "dryRun" .Values.dryRun "surge" .Values.surge.enabled "surgeAll" (.Values.surge.all | default false) "surgeOnCordon" (.Values.surge.onCordon | default false) }}
{{- $settingsName := printf "%s-settings" $name }}
---
# Tells the commands what a dry run plans by. The controller does not read it, so keep it equal to the arguments below.
apiVersion: v1
kind: ConfigMap
{{ include "rescheduler.metadata" (dict "root" . "name" $settingsName "namespace" $namespace) }}
data:
  {{- range concat (include "rescheduler.flags" $switches | fromYamlArray) (include "rescheduler.flags" .Values.settings | fromYamlArray) }}
  {{- $flag := trimPrefix "--" . | splitn "=" 2 }}
  {{ $flag._0 }}: {{ $flag._1 | quote }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{- /* Argo CD deletes a later wave first, so the controller still has its rights while it lifts its holds. */}}
{{ include "rescheduler.metadata" (dict "root" . "name" $name "namespace" $namespace "labels" $selector "annotations" (dict "argocd.argoproj.io/sync-wave" "1")) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.settings.leaderElect }}
    # On a full cluster, an extra pod of this priority would be placed by preemption.
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "rescheduler.podMetadata" (dict "root" . "labels" $selector "annotations" (dict "rescheduler.io/settings" $settingsName)) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "rescheduler.serviceAccount" . | quote }}
      # Time to lift every hold and hand the Lease over.
      terminationGracePeriodSeconds: 30
      {{- include "rescheduler.criticalPodSpec" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ hasKey . "labelSelector" | ternary . (set (deepCopy .) "labelSelector" (dict "matchLabels" $selector)) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: rescheduler
          {{- include "rescheduler.container" . | nindent 10 }}
          args:
            - run
            {{- include "rescheduler.flags" $switches | nindent 12 }}
            - --listen-address=:{{ .Values.port }}
            {{- include "rescheduler.flags" .Values.settings | nindent 12 }}
          {{- include "rescheduler.serving" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rescheduler.metadata" (dict "root" . "name" $name "namespace" $namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
