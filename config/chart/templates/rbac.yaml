{{- $watched := include "meshhealth.watchedNamespaces" . | fromJsonArray }}
{{- if .Values.rbac.create }}
{{- $name := include "meshhealth.fullname" . }}
{{- $clusterRules := include "meshhealth.clusterRules" . }}
{{- $workloadRules := include "meshhealth.workloadRules" . }}

{{- if $watched }}
{{- include "meshhealth.grant" (dict "root" . "name" $name "rules" $clusterRules) }}
{{- range $watched }}
{{- include "meshhealth.grant" (dict "root" $ "name" $name "namespace" . "rules" $workloadRules) }}
{{- end }}
{{- /* Events about the cluster-scoped MeshHealth object have to go to the default namespace. */}}
{{- include "meshhealth.grant" (dict "root" . "name" (print $name "-events") "namespace" "default" "rules" (include "meshhealth.eventRules" .)) }}
{{- else }}
{{- include "meshhealth.grant" (dict "root" . "name" $name "rules" (print $clusterRules $workloadRules)) }}
{{- end }}

{{- if .Values.leaderElection.enabled }}
{{- include "meshhealth.grant" (dict "root" . "name" (print $name "-lease") "namespace" (include "meshhealth.leaseNamespace" .) "rules" (include "meshhealth.leaseRules" .)) }}
{{- end }}
{{- end }}
