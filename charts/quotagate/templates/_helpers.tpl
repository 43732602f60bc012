{{/* Names are fixed: a cluster has one quotagate. */}}

{{- define "quotagate.selector" -}}
app.kubernetes.io/name: quotagate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quotagate.labels" -}}
{{ include "quotagate.selector" . }}
app.kubernetes.io/part-of: quotagate
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the context and a name. */}}
{{- define "quotagate.clusterMetadata" -}}
name: {{ index . 1 }}
labels:
  {{- include "quotagate.labels" (index . 0) | nindent 2 }}
{{- end }}

{{- define "quotagate.metadata" -}}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{ include "quotagate.clusterMetadata" . }}
{{- end }}

{{/* What the replicas and the uninstall job have in common. */}}
{{- define "quotagate.podSpec" -}}
serviceAccountName: quotagate
enableServiceLinks: false
priorityClassName: {{ .Values.priorityClass.name | quote }}
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
tolerations: {{ toJson .Values.tolerations }}
affinity: {{ toJson .Values.affinity }}
{{- end }}

{{- define "quotagate.container" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository (include "quotagate.scalar" $image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
resources: {{ toJson .Values.resources }}
{{- end }}

{{/* JSON keeps a large number out of exponent form. */}}
{{- define "quotagate.scalar" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Takes a setting's name and value, and gives the flag. */}}
{{- define "quotagate.flag" -}}
{{- $name := index . 0 -}}
{{- $value := index . 1 -}}
{{- if and (kindIs "bool" $value) (has $name (list "reclaim" "reclaim-deadline" "revoke-after" "usage-half-life")) -}}
{{- /* YAML reads a bare `off` as false. */ -}}
--{{ $name }}=off
{{- else if kindIs "bool" $value -}}
--{{ ternary "" "no-" $value }}{{ $name }}
{{- else if has $name (list "surcharges" "plugin-options" "workload-kinds" "gpu-fractions") -}}
--{{ $name }}={{ include "quotagate.scalar" $value }}
{{- else if kindIs "map" $value -}}
{{- $pairs := list -}}
{{- range $key, $each := $value -}}
{{- $pairs = append $pairs (printf "%s=%s" $key (include "quotagate.scalar" $each)) -}}
{{- end -}}
--{{ $name }}={{ join "," $pairs }}
{{- else if kindIs "slice" $value -}}
--{{ $name }}={{ join "," $value }}
{{- else -}}
--{{ $name }}={{ include "quotagate.scalar" $value }}
{{- end -}}
{{- end }}
