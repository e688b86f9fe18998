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
{{- /* Consul's own workloads are there, if we are installed beside it. */}}
{{- include "meshhealth.grant" (dict "root" . "name" (print $name "-injector") "namespace" .Release.Namespace "rules" (include "meshhealth.componentRules" .)) }}
{{- /* Findings with no namespace go in ours. */}}
{{- include "meshhealth.grant" (dict "root" . "name" (print $name "-findings") "namespace" (include "meshhealth.leaseNamespace" .) "rules" (include "meshhealth.findingRules" .)) }}
{{- else }}
{{- include "meshhealth.grant" (dict "root" . "name" $name "rules" (print $clusterRules $workloadRules (include "meshhealth.componentRules" .))) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [meshhealth.dev]
    resources: [meshfindings]
    verbs: [get, list, watch]
{{- /* A role in one namespace cannot grant this, and the summary names no team. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "meshhealth.grantMetadata" (dict "root" . "name" (print $name "-summary")) }}
rules:
  - apiGroups: [meshhealth.dev]
    resources: [meshsummaries]
    resourceNames: [{{ quote .Values.name }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "meshhealth.grantMetadata" (dict "root" . "name" (print $name "-summary")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-summary
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated

{{- include "meshhealth.grant" (dict "root" . "name" (print $name "-lease") "namespace" (include "meshhealth.leaseNamespace" .) "rules" (include "meshhealth.leaseRules" .)) }}
{{- end }}
