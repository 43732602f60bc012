{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "quotagate.selector" . | nindent 6 }}
{{- end }}
{{- if .Values.priorityClass.create }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "quotagate.clusterMetadata" (list . .Values.priorityClass.name) | nindent 2 }}
value: {{ int .Values.priorityClass.value }}
description: For quotagate, which the pods of every quota wait for.
{{- end }}
