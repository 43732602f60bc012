{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: quotagate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "quotagate.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "quotagate.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: quotagate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "quotagate.labels" . | fromYaml) .Values.alerts.labels | toJson }}
spec:
  groups:
    - name: quotagate
      rules:
        {{- range .Files.Get "alerts.yaml" | fromYamlArray }}
        {{- $needless := and $.Values.settings.shadow (not .inShadow) }}
        {{- if not (or $needless (has .alert $.Values.alerts.disabled)) }}
        - alert: {{ .alert }}
          expr: {{ tpl .expr $ | toJson }}
          for: {{ .for }}
          labels: {severity: {{ .severity }}}
          annotations:
            summary: {{ toJson .summary }}
        {{- end }}
        {{- end }}
{{- end }}
