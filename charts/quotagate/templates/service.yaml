apiVersion: v1
kind: Service
metadata:
  {{- include "quotagate.metadata" (list . "quotagate") | nindent 2 }}
spec:
  selector:
    {{- include "quotagate.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
