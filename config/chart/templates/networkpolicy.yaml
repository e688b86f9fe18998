{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "meshhealth.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "meshhealth.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* Probes need no rule: a Pod can always be reached from its own node. */}}
  ingress:
    - ports:
        - port: {{ .Values.ports.metrics }}
          protocol: TCP
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
