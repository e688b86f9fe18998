apiVersion: v1
kind: Service
metadata:
  name: {{ include "meshhealth.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "meshhealth.labels" . | nindent 4 }}
    consul.hashicorp.com/service-ignore: "true"
  annotations:
    consul.hashicorp.com/service-sync: "false"
spec:
  selector: {{- include "meshhealth.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.ports.metrics }}
      targetPort: metrics
