{{- if .Values.grafana.dashboard.enabled }}
{{- $name := include "meshhealth.fullname" . }}
{{- $dashboard := .Files.Get "files/dashboard.json" | replace `job=\"meshhealth\"` (printf `job=\"%s\"` $name) | mustFromJson }}
{{- /* Each install has its own dashboard. Grafana allows a uid 40 characters. */}}
{{- $_ := set $dashboard "uid" (printf "meshhealth-%s" (sha256sum $name | trunc 12)) }}
{{- $_ := set $dashboard "title" (printf "Consul mesh health (%s)" $name) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "meshhealth.labels" . | fromYaml) (default dict .Values.grafana.dashboard.labels) | toYaml | nindent 4 }}
data:
  {{ $name }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
