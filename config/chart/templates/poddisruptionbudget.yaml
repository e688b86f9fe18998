{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "meshhealth.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "meshhealth.selectorLabels" . | nindent 6 }}
{{- end }}
