{{/* Each of these takes root and addon. */}}
{{- define "rescheduler.rules.nannyCount" -}}
{{- $byContainer := eq (.addon.scalingMode | default "") "container-proportional" -}}
- apiGroups: [""]
  resources: [{{ ternary "pods" "nodes" $byContainer }}]
  verbs: [list, watch]
{{- if dig "checkRollout" true .addon }}
{{ include "rescheduler.rules.read" (dict "root" .root "verbs" "[list]") }}
{{- end }}
{{- end }}

{{- define "rescheduler.rules.nannyResize" -}}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ .addon.deployment | quote }}]
  verbs: [get, list, watch{{ if not .addon.dryRun }}, patch{{ end }}]
{{- if not .addon.dryRun }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "rescheduler.validations.nanny" -}}
- message: the nanny may change nothing but the resources of the container {{ .addon.container }}
  expression: |-
    {{- include "rescheduler.unchanged" (list "metadata" "generation" "managedFields") | nindent 4 }}
    && {{ include "rescheduler.unchanged" (list "spec" "template") | indent 4 | trim }}
    && {{ include "rescheduler.unchanged" (list "spec.template" "spec") | indent 4 | trim }}
    && {{ include "rescheduler.unchanged" (list "spec.template.spec" "containers") | indent 4 | trim }}
    && object.spec.template.spec.containers.map(c, c.name) == oldObject.spec.template.spec.containers.map(c, c.name)
    && object.spec.template.spec.containers.all(c, oldObject.spec.template.spec.containers.exists(old, c == old
      || c.name == {{ .addon.container | quote }}
      && {{ include "rescheduler.same" (dict "new" "c" "old" "old" "except" `["resources"]`) | indent 6 | trim }}))
{{- end }}

{{- $namespace := include "rescheduler.namespace" . }}
{{- /* The rollout check plans a rescue, so it needs the controller's policy. */}}
{{- $policy := pick .Values.settings "systemNamespace" "criticalNamespaces" "criticalPriorityClasses" "criticalSelector" "schedulerProfiles" "protectedNamespaces" "maxVictims" "maxStranded" "prefer" "podScheduledTimeout" "gracePeriod" "patience" "hold" "taintKey" }}
{{- $shared := pick .Values.settings "requestTimeout" "chunkSize" "watchTimeout" "logLevel" }}
{{- range $key, $given := .Values.nanny.addons }}
{{- $deployment := $given.deployment | default $key }}
{{- $addon := dict "deployment" $deployment "container" $deployment "namespace" $.Values.settings.systemNamespace "dryRun" $.Values.dryRun }}
{{- range $setting, $value := $given }}{{ $_ := set $addon $setting $value }}{{ end }}
{{- $name := printf "%s-nanny-%s" (include "rescheduler.fullname" $) $key }}
{{- if eq $name (include "rescheduler.serviceAccount" $) }}
{{- fail (printf "serviceAccount.name %s is a nanny's; give the controller an account of its own" $name) }}
{{- end }}
{{- $scope := dict "root" $ "addon" $addon }}
{{- $selector := merge (dict "app.kubernetes.io/component" "nanny" "rescheduler.io/addon" $key) (include "rescheduler.releaseLabels" $ | fromYaml) }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "rescheduler.metadata" (dict "root" $ "name" $name "namespace" $namespace) }}
automountServiceAccountToken: false
{{- if $.Values.rbac.create }}
{{ include "rescheduler.grant" (dict "root" $ "name" $name "account" $name "rules" (include "rescheduler.rules.nannyCount" $scope)) }}
{{ include "rescheduler.grant" (dict "root" $ "name" $name "namespace" $addon.namespace "account" $name "rules" (include "rescheduler.rules.nannyResize" $scope)) }}
{{- end }}
{{- if $.Values.admissionPolicies.writes }}
{{ include "rescheduler.guard" (dict "root" $ "account" $name "name" $name "group" "apps" "resources" "deployments" "validations" (include "rescheduler.validations.nanny" $scope)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "rescheduler.metadata" (dict "root" $ "name" $name "namespace" $namespace "labels" $selector) }}
spec:
  replicas: 1
  # Two nannies with different settings would undo each other's work.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "rescheduler.podMetadata" (dict "root" $ "labels" $selector) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name | quote }}
      {{- include "rescheduler.podSpec" $ | nindent 6 }}
      {{- with $.Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: nanny
          {{- include "rescheduler.container" $ | nindent 10 }}
          args:
            - nanny
            - --surge={{ $.Values.surge.enabled }}
            - --surge-all={{ $.Values.surge.all | default false }}
            - --listen-address=:{{ $.Values.port }}
            {{- include "rescheduler.flags" $addon | nindent 12 }}
            {{- include "rescheduler.flags" $policy | nindent 12 }}
            {{- include "rescheduler.flags" $shared | nindent 12 }}
          {{- include "rescheduler.serving" $ | nindent 10 }}
          resources:
            {{- toYaml $.Values.nanny.resources | nindent 12 }}
{{- end }}
