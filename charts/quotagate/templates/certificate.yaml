{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "quotagate.metadata" (list . "quotagate-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "quotagate.metadata" (list . "quotagate-issuer") | nindent 2 }}
spec:
  isCA: true
  commonName: quotagate-issuer
  secretName: quotagate-issuer
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: quotagate-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
spec:
  ca: {secretName: quotagate-issuer}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
spec:
  secretName: quotagate-tls
  dnsNames: ["quotagate.{{ .Release.Namespace }}.svc"]
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "quotagate") | toJson }}
{{- end }}
