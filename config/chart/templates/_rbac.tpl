{{/* A role and its binding, from root, name, rules and namespace. With no namespace they are cluster-wide. */}}
{{- define "meshhealth.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "meshhealth.grantMetadata" . }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "meshhealth.grantMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "meshhealth.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- define "meshhealth.grantMetadata" -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "meshhealth.labels" .root | nindent 4 }}
{{- end -}}

{{/* A create cannot be limited by name, so it has a rule of its own here and for the Lease. */}}
{{- define "meshhealth.clusterRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list]
- apiGroups: [consul.hashicorp.com]
  resources: [customgatewayclasses, ratelimits, registrations]
  verbs: [list]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [list]
- apiGroups: [meshhealth.dev]
  resources: [meshhealths]
  verbs: [create]
- apiGroups: [meshhealth.dev]
  resources: [meshhealths]
  resourceNames: [{{ quote .Values.name }}]
  verbs: [get, list, watch]
- apiGroups: [meshhealth.dev]
  resources: [meshhealths/status]
  resourceNames: [{{ quote .Values.name }}]
  verbs: [update]
- apiGroups: [meshhealth.dev]
  resources: [meshsummaries]
  resourceNames: [{{ quote .Values.name }}]
  verbs: [create, patch, delete]
- apiGroups: [meshhealth.dev]
  resources: [meshrepairs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicybindings]
  resourceNames: [meshhealth-{{ .Values.name }}-signatures]
  verbs: [get]
{{- end -}}

{{- define "meshhealth.workloadRules" }}
- apiGroups: [""]
  resources: [events, pods, services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [endpoints, pods]
  verbs: [get]
{{- if and .Values.repair.services (not .Values.observeOnly) }}
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
{{- end }}
- apiGroups: [""]
  resources: [namespaces, replicationcontrollers]
  verbs: [get]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch]
- apiGroups: [consul.hashicorp.com]
  resources: ["*"]
  verbs: [list]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, grpcroutes, httproutes, tcproutes, tlsroutes, udproutes]
  verbs: [list]
{{- include "meshhealth.eventRules" . }}
{{- include "meshhealth.findingRules" . }}
{{- end -}}

{{/* For Consul's own namespace: its workloads, and what Kubernetes says of those that fail. */}}
{{- define "meshhealth.componentRules" }}
- apiGroups: [""]
  resources: [events, pods, services]
  verbs: [list]
- apiGroups: [""]
  resources: [endpoints, persistentvolumeclaims]
  verbs: [get]
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
{{- end -}}

{{- define "meshhealth.findingRules" }}
- apiGroups: [meshhealth.dev]
  resources: [meshfindings]
  verbs: [list, watch, create, update, delete]
{{- end -}}

{{- define "meshhealth.eventRules" }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end -}}

{{/* One Lease is the election's. The other keeps a suspension, and outlives the MeshHealth object. */}}
{{- define "meshhealth.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames:
    {{- if .Values.leaderElection.enabled }}
    - meshhealth-{{ .Values.name }}
    {{- end }}
    - meshhealth-{{ .Values.name }}-suspension
  verbs: [get, update]
{{- end -}}
