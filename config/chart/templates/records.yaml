{{- define "meshhealth.isOwnRecord" -}}
{{ .object }} == null || (
  {{ .object }}.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'meshhealth' &&
  {{ .object }}.metadata.?labels[?'meshhealth.dev/instance'].orValue('') == '{{ .instance }}')
{{- end }}

{{- define "meshhealth.denyBinding" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "meshhealth.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}

{{- if and .Values.admission.fence.enabled (not (include "meshhealth.admissionWarning" .)) }}
{{- $fence := print (include "meshhealth.fullname" .) "-records" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $fence }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [meshhealth.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [meshfindings, meshrepairs]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "meshhealth.serviceAccountName" . }}'
  validations:
    {{- range list "oldObject" "object" }}
    - message: meshhealth may only write or delete a record that is marked as its own
      reason: Forbidden
      expression: |-
        {{- include "meshhealth.isOwnRecord" (dict "object" . "instance" $.Values.name) | nindent 8 }}
    {{- end }}
{{- include "meshhealth.denyBinding" (dict "root" . "name" $fence) }}
---
{{- /* The operator looks the binding up by this name, to say whether an approver's name was checked. */}}
{{- $signatures := printf "meshhealth-%s-signatures" .Values.name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $signatures }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [meshhealth.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [meshhealths]
        resourceNames: [{{ quote .Values.name }}]
      - apiGroups: [meshhealth.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [meshrepairs]
  variables:
    - name: writer
      expression: request.userInfo.username
    - name: earlier
      expression: "oldObject == null ? dyn({}) : dyn(oldObject).?spec.orValue({})"
  validations:
    - reason: Forbidden
      messageExpression: "'a new approval may only be by ' + variables.writer + ', who writes it'"
      expression: |-
        dyn(object).?spec.?approvals.orValue([]).all(approval,
          approval.?by.orValue(variables.writer) == variables.writer ||
          approval in variables.earlier.?approvals.orValue([]))
    - reason: Forbidden
      messageExpression: "'an undo may only be by ' + variables.writer + ', who asks for it'"
      expression: |-
        dyn(object).?spec.?undo.?by.orValue(variables.writer) == variables.writer ||
        dyn(object).spec.undo.by == variables.earlier.?undo.?by.orValue(variables.writer)
{{- include "meshhealth.denyBinding" (dict "root" . "name" $signatures) }}
{{- end }}
