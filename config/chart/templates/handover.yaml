{{- if and .Values.admission.fence.enabled (not (include "meshhealth.admissionWarning" .)) }}
{{- $name := print (include "meshhealth.fullname" .) "-handover" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  # It only warns, and a mistake in it must not stop anyone's Service.
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchLabels:
        meshhealth.dev/instance: {{ .Values.name | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [services]
  matchConditions:
    - name: generated
      expression: |-
        oldObject.metadata.?annotations[?'meshhealth.dev/owner-uid'].hasValue() &&
        oldObject.spec.?clusterIP.orValue('') == 'None'
    - name: not-by-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "meshhealth.serviceAccountName" . }}'
    - name: not-by-a-handover
      expression: dyn(request).?options.?fieldManager.orValue('') != 'meshhealth-handover'
  validations:
    # A label or an annotation leaves it the operator's. A change to the spec, or a first apply, does not.
    - expression: |-
        object.spec == oldObject.spec &&
        object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('') ==
          oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
      messageExpression: >-
        'meshhealth generated this Service, so it stays headless and may be deleted with its workload. To make it yours, run: meshhealth handover ' +
        request.name + ' -n ' + request.namespace{{ if ne .Values.name "cluster" }} + ' --name {{ .Values.name }}'{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Warn]
{{- end }}
