{{/* What the controller, the nannies and the uninstall Job have in common. */}}

{{/* Takes root, the labels that tell this pod from the others, and optionally annotations. */}}
{{- define "rescheduler.podMetadata" -}}
{{- $labels := mustMergeOverwrite dict (.root.Values.commonLabels | default dict) (.root.Values.podLabels | default dict) }}
{{- $own := include "rescheduler.releaseLabels" .root | fromYaml -}}
labels:
  {{- mustMergeOverwrite $labels $own .labels | toYaml | nindent 2 }}
{{- with mustMergeOverwrite dict (.root.Values.podAnnotations | default dict) (.annotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "rescheduler.podSpec" -}}
automountServiceAccountToken: true
# A Service named rescheduler would otherwise set RESCHEDULER_* variables.
enableServiceLinks: false
dnsPolicy: {{ .Values.dnsPolicy }}
{{- range $field, $value := dict "securityContext" .Values.podSecurityContext "imagePullSecrets" .Values.imagePullSecrets "nodeSelector" .Values.nodeSelector }}
{{- with $value }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod of system priority that a hard hold keeps out makes the scheduler preempt elsewhere. */}}
{{- define "rescheduler.criticalPodSpec" -}}
{{- $hold := dict "key" .Values.settings.taintKey "operator" "Exists" "effect" "NoSchedule" }}
{{- include "rescheduler.podSpec" . }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
tolerations:
  {{- append (.Values.tolerations | default list) $hold | toYaml | nindent 2 }}
{{- end }}

{{- define "rescheduler.container" -}}
{{- with .Values.image -}}
image: {{ empty .digest | ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
command: [/rescheduler]
terminationMessagePolicy: FallbackToLogsOnError
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.securityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "rescheduler.serving" -}}
ports:
  - name: metrics
    containerPort: {{ .Values.port }}
{{- range $field, $probe := pick .Values "livenessProbe" "readinessProbe" }}
{{- with $probe }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
