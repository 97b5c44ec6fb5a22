{{- define "rescheduler.validations.nodes" -}}
{{- $key := .Values.settings.taintKey | quote }}
- message: rescheduler may change nothing on a node but its own taint and annotation
  expression: |-
    {{- include "rescheduler.unchanged" (list "spec" "taints") | nindent 4 }}
    && {{ include "rescheduler.unchanged" (list "metadata" "annotations" "generation" "managedFields") | indent 4 | trim }}
- message: rescheduler may change no annotation but rescheduler.io/hold
  expression: |-
    {{- include "rescheduler.unchanged" (list "metadata.?annotations.orValue({})" "rescheduler.io/hold") | nindent 4 }}
- message: rescheduler may change no taint but its own
  expression: |-
    object.spec.?taints.orValue([]).filter(t, t.key != {{ $key }})
    == oldObject.spec.?taints.orValue([]).filter(t, t.key != {{ $key }})
- message: a hold is PreferNoSchedule or NoSchedule, since NoExecute would evict past every budget
  expression: |-
    object.spec.?taints.orValue([]).all(t, t.key != {{ $key }}
      || t.effect in ["PreferNoSchedule", "NoSchedule"] || t in oldObject.spec.?taints.orValue([]))
{{- end }}

{{- define "rescheduler.validations.pods" -}}
- message: rescheduler may change nothing on a pod but its tolerations and its nomination
  expression: |-
    {{- include "rescheduler.unchanged" (list "spec" "tolerations") | nindent 4 }}
    && {{ include "rescheduler.unchanged" (list "metadata" "annotations" "generation" "managedFields") | indent 4 | trim }}
    && {{ include "rescheduler.unchanged" (list "status" "nominatedNodeName") | indent 4 | trim }}
{{- if .Values.surge.enabled }}
{{- $cost := "controller.kubernetes.io/pod-deletion-cost" }}
- message: rescheduler may annotate a pod only to make it the first to go when a surge is undone
  expression: |-
    {{- include "rescheduler.unchanged" (list "metadata.?annotations.orValue({})" $cost) | nindent 4 }}
    && object.metadata.?annotations[?{{ quote $cost }}].orValue("")
    in ["-2147483648", oldObject.metadata.?annotations[?{{ quote $cost }}].orValue("")]
{{- else }}
- message: rescheduler may change no annotation of a pod
  expression: object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})
{{- end }}
- message: rescheduler may add no toleration but the one for the hold of this pod or its group
  expression: |-
    object.spec.?tolerations.orValue([]).all(t, t in oldObject.spec.?tolerations.orValue([])
      || t.?key.orValue("") == {{ .Values.settings.taintKey | quote }}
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
{{- end }}

{{/* Takes the name of the one field of an autoscaler's spec that may change. */}}
{{- define "rescheduler.validations.floor" -}}
- message: rescheduler may change nothing on an autoscaler but its floor
  expression: |-
    {{- include "rescheduler.unchanged" (list "spec" .) | nindent 4 }}
    && {{ include "rescheduler.unchanged" (list "metadata" "generation" "managedFields") | indent 4 | trim }}
{{- end }}

{{- /* Present in a dry run too, so that they are in force before the rights that they narrow are granted. */}}
{{- if .Values.admissionPolicies.writes }}
{{- $name := include "rescheduler.fullname" . }}
{{- $account := include "rescheduler.serviceAccount" . }}
{{ include "rescheduler.guard" (dict "root" . "account" $account "name" (print $name "-nodes") "group" "" "resources" "nodes" "validations" (include "rescheduler.validations.nodes" .)) }}
{{ include "rescheduler.guard" (dict "root" . "account" $account "name" (print $name "-pods") "group" "" "resources" "pods, pods/status" "validations" (include "rescheduler.validations.pods" .)) }}
{{- if .Values.surge.enabled }}
{{ include "rescheduler.guard" (dict "root" . "account" $account "name" (print $name "-autoscalers") "group" "autoscaling" "version" "v2" "resources" "horizontalpodautoscalers" "validations" (include "rescheduler.validations.floor" "minReplicas")) }}
{{- if .Values.surge.keda }}
{{ include "rescheduler.guard" (dict "root" . "account" $account "name" (print $name "-keda") "group" "keda.sh" "version" "v1alpha1" "resources" "scaledobjects" "validations" (include "rescheduler.validations.floor" "minReplicaCount")) }}
{{- end }}
{{- end }}
{{- end }}
