{{- if .Values.crds.enabled }}
# Generated from src/api/ by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshhealths.meshhealth.dev
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  group: meshhealth.dev
  scope: Cluster
  names:
    kind: MeshHealth
    plural: meshhealths
    singular: meshhealth
    shortNames:
      - mh
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Healthy
          type: string
          jsonPath: .status.conditions[?(@.type=="Healthy")].status
        - name: Errors
          type: integer
          jsonPath: .status.counts.errors
        - name: Warnings
          type: integer
          jsonPath: .status.counts.warnings
        - name: Mode
          type: string
          jsonPath: .status.mode
        - name: Summary
          type: string
          jsonPath: .status.summary
        - name: Heartbeat
          type: date
          jsonPath: .status.heartbeat
      schema:
        openAPIV3Schema:
          type: object
          description: Where Kubernetes and Consul disagree, and what the operator has done about it.
          properties:
            spec:
              type: object
              properties:
                suspend:
                  default: false
                  description: Stops every repair. Observation goes on.
                  type: boolean
                approvals:
                  default: []
                  description: Releases repairs that wait for a person. Each is still re-checked and paced.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                        pattern: ^[A-Z][A-Za-z0-9]*$
                        description: The reason of the findings to release.
                      name:
                        description: "Only the finding on this subject: NAME, NAMESPACE/NAME, or a virtual node."
                        type: string
                        minLength: 1
                        maxLength: 512
                      before:
                        type: string
                        format: date-time
                        description: Only findings first seen before this time, and before the approval itself was seen.
                      by:
                        description: Who approves. With the chart's policies, the API server refuses any name but the writer's.
                        type: string
                        maxLength: 512
                    required:
                      - reason
                      - before
                silences:
                  description: Keeps findings out of the status, Events and alerts for a time. It stops no repair.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                        pattern: ^[A-Z][A-Za-z0-9]*$
                        description: The reason of the findings to silence.
                      namespace:
                        description: Only the findings in this namespace.
                        type: string
                        minLength: 1
                        maxLength: 512
                      name:
                        description: Only the finding on the subject of this name.
                        type: string
                        minLength: 1
                        maxLength: 512
                      until:
                        type: string
                        maxLength: 512
                        description: "When it ends: a day, such as 2027-01-31, or a time with its zone."
                      why:
                        type: string
                        minLength: 1
                        maxLength: 4096
                        description: For whoever is on call next.
                    required:
                      - reason
                      - until
                      - why
              default: {}
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: 0
                conditions:
                  maxItems: 2
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        enum:
                          - Ready
                          - Healthy
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                        maxLength: 512
                      message:
                        type: string
                        maxLength: 4096
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        minimum: 0
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                      - observedGeneration
                mode:
                  type: string
                  maxLength: 512
                  description: The repairs that are on, or "observe" or "suspended".
                summary:
                  type: string
                  maxLength: 4096
                heartbeat:
                  type: string
                  format: date-time
                  description: Renewed every minute while the operator runs.
                counts:
                  type: object
                  properties:
                    errors:
                      type: integer
                      minimum: 0
                    warnings:
                      type: integer
                      minimum: 0
                    settling:
                      type: integer
                      minimum: 0
                    held:
                      type: integer
                      minimum: 0
                    silenced:
                      type: integer
                      minimum: 0
                  required:
                    - errors
                    - warnings
                    - settling
                    - held
                controlPlane:
                  description: The Pods of Consul's release.
                  type: object
                  properties:
                    version:
                      description: Of consul-k8s.
                      type: string
                      maxLength: 512
                    components:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            maxLength: 512
                          ready:
                            type: integer
                            minimum: 0
                          wanted:
                            type: integer
                            minimum: 0
                        required:
                          - name
                          - ready
                          - wanted
                  required:
                    - components
                causes:
                  description: Every finding, counted by its reason. The worst comes first.
                  maxItems: 128
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                        pattern: ^[A-Z][A-Za-z0-9]*$
                      severity:
                        type: string
                        enum:
                          - error
                          - warning
                      subject:
                        type: object
                        properties:
                          kind:
                            type: string
                            maxLength: 512
                            description: A kind of Kubernetes, or ConsulNode, or Controller.
                          namespace:
                            description: Absent for a subject that has none.
                            type: string
                            maxLength: 512
                          name:
                            type: string
                            maxLength: 512
                            description: Its name.
                        required:
                          - kind
                          - name
                        description: That of its first finding.
                      findings:
                        type: integer
                        minimum: 0
                      workloads:
                        type: integer
                        minimum: 0
                        description: How many it touches, with those whose symptoms it hides.
                      approvable:
                        type: integer
                        minimum: 0
                        description: How many of its repairs wait for a person.
                      since:
                        type: string
                        format: date-time
                    required:
                      - reason
                      - severity
                      - subject
                      - findings
                      - workloads
                      - approvable
                      - since
                findings:
                  maxItems: 50
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                        pattern: ^[A-Z][A-Za-z0-9]*$
                        description: The cause, in one word.
                      severity:
                        type: string
                        enum:
                          - error
                          - warning
                        description: An error makes Healthy false.
                      subject:
                        type: object
                        properties:
                          kind:
                            type: string
                            maxLength: 512
                            description: A kind of Kubernetes, or ConsulNode, or Controller.
                          namespace:
                            description: Absent for a subject that has none.
                            type: string
                            maxLength: 512
                          name:
                            type: string
                            maxLength: 512
                            description: Its name.
                        required:
                          - kind
                          - name
                        description: What it is about.
                      node:
                        description: The catalog node that an instance is on.
                        type: string
                        maxLength: 512
                      message:
                        type: string
                        maxLength: 4096
                        description: What is wrong, and what follows from it.
                      advice:
                        type: string
                        maxLength: 4096
                        description: One option a line. A command at the end of a line runs as printed.
                      since:
                        type: string
                        format: date-time
                        description: When it was first seen.
                      held:
                        description: Why it has not been repaired.
                        type: string
                        enum:
                          - Settling
                          - ObserveOnly
                          - Suspended
                          - SourceUnknown
                          - PermissionDenied
                          - OptedOut
                          - NameTaken
                          - NameInvalid
                          - NameInUse
                          - NoSafeSelector
                          - IsServer
                          - Contested
                          - ServiceWasDeleted
                          - NameUnchecked
                          - HasSessions
                          - OwnerUnproven
                          - TooWidespread
                          - BudgetSpent
                      plan:
                        description: What the repair would write.
                        type: string
                        maxLength: 4096
                      wouldHold:
                        description: The hold that ObserveOnly or Suspended hides.
                        type: string
                        enum:
                          - Settling
                          - ObserveOnly
                          - Suspended
                          - SourceUnknown
                          - PermissionDenied
                          - OptedOut
                          - NameTaken
                          - NameInvalid
                          - NameInUse
                          - NoSafeSelector
                          - IsServer
                          - Contested
                          - ServiceWasDeleted
                          - NameUnchecked
                          - HasSessions
                          - OwnerUnproven
                          - TooWidespread
                          - BudgetSpent
                    required:
                      - reason
                      - severity
                      - subject
                      - message
                      - advice
                      - since
                  description: The worst findings.
                omittedFindings:
                  type: integer
                  minimum: 0
                sources:
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        maxLength: 512
                      up:
                        type: boolean
                      lastSuccess:
                        type: string
                        format: date-time
                      message:
                        type: string
                        maxLength: 4096
                    required:
                      - name
                      - up
                unchecked:
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                      why:
                        type: string
                        maxLength: 4096
                    required:
                      - reason
                      - why
                  description: The reasons that are not looked for, and why.
                recentRepairs:
                  maxItems: 20
                  type: array
                  items:
                    type: object
                    properties:
                      repair:
                        type: string
                        enum:
                          - services
                          - nodes
                          - instances
                      subject:
                        type: object
                        properties:
                          kind:
                            type: string
                            maxLength: 512
                            description: A kind of Kubernetes, or ConsulNode, or Controller.
                          namespace:
                            description: Absent for a subject that has none.
                            type: string
                            maxLength: 512
                          name:
                            type: string
                            maxLength: 512
                            description: Its name.
                        required:
                          - kind
                          - name
                        description: What it is about.
                      outcome:
                        type: string
                        enum:
                          - succeeded
                          - unverified
                          - abandoned
                          - failed
                      message:
                        type: string
                        maxLength: 4096
                      time:
                        type: string
                        format: date-time
                    required:
                      - repair
                      - subject
                      - outcome
                      - message
                      - time
                recentlyResolved:
                  description: The findings that cleared last, newest first.
                  maxItems: 100
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                        pattern: ^[A-Z][A-Za-z0-9]*$
                      subject:
                        type: object
                        properties:
                          kind:
                            type: string
                            maxLength: 512
                            description: A kind of Kubernetes, or ConsulNode, or Controller.
                          namespace:
                            description: Absent for a subject that has none.
                            type: string
                            maxLength: 512
                          name:
                            type: string
                            maxLength: 512
                            description: Its name.
                        required:
                          - kind
                          - name
                        description: What it is about.
                      since:
                        type: string
                        format: date-time
                        description: When it was first seen.
                      time:
                        type: string
                        format: date-time
                        description: When it cleared.
                    required:
                      - reason
                      - subject
                      - since
                      - time
                ledger:
                  type: object
                  properties:
                    removals:
                      default: []
                      description: The budget and the cooldowns.
                      maxItems: 1000
                      type: array
                      items:
                        type: object
                        properties:
                          repair:
                            type: string
                            enum:
                              - services
                              - nodes
                              - instances
                          name:
                            type: string
                            maxLength: 512
                            description: What was removed.
                          fingerprint:
                            type: string
                            maxLength: 512
                            description: Tells a second attempt at one removal from the removal of something that came back.
                          removed:
                            description: A digest of the row that was removed, where one name can have several.
                            type: string
                            maxLength: 512
                          written:
                            description: A digest of the row that took its place.
                            type: string
                            maxLength: 512
                          time:
                            type: string
                            format: date-time
                          state:
                            type: string
                            enum:
                              - attempted
                              - refused
                              - done
                          undone:
                            description: A person has had it put back, so its return shows no other writer.
                            type: boolean
                          awaiting:
                            description: Services that the agent has yet to restore.
                            maxItems: 20
                            type: array
                            items:
                              type: string
                              maxLength: 512
                        required:
                          - repair
                          - name
                          - fingerprint
                          - time
                          - state
                    deletedNodes:
                      default: []
                      description: Proof that their virtual nodes were ours.
                      maxItems: 1000
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            maxLength: 512
                          addresses:
                            maxItems: 8
                            type: array
                            items:
                              type: string
                              maxLength: 512
                          podRanges:
                            maxItems: 2
                            type: array
                            items:
                              type: string
                              maxLength: 512
                          time:
                            type: string
                            format: date-time
                        required:
                          - name
                          - addresses
                          - time
                    firstSeen:
                      default: []
                      description: When each held finding, and each approval dated in the future, was first seen.
                      maxItems: 2000
                      type: array
                      items:
                        type: object
                        properties:
                          id:
                            type: string
                            maxLength: 512
                          time:
                            type: string
                            format: date-time
                        required:
                          - id
                          - time
                    namesInUse:
                      description: Names that Consul showed to be someone else's. They hold until Consul has been read again.
                      maxItems: 500
                      type: array
                      items:
                        type: object
                        properties:
                          id:
                            type: string
                            maxLength: 512
                          holder:
                            type: string
                            maxLength: 512
                          time:
                            type: string
                            format: date-time
                        required:
                          - id
                          - holder
                          - time
                  description: What must outlive a restart or a failover.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshfindings.meshhealth.dev
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  group: meshhealth.dev
  scope: Namespaced
  names:
    kind: MeshFinding
    plural: meshfindings
    singular: meshfinding
    shortNames:
      - mhf
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Reason
          type: string
          jsonPath: .finding.reason
        - name: Severity
          type: string
          jsonPath: .finding.severity
        - name: Kind
          type: string
          jsonPath: .finding.subject.kind
        - name: Subject
          type: string
          jsonPath: .finding.subject.name
        - name: Held
          type: string
          jsonPath: .finding.held
        - name: Age
          type: date
          jsonPath: .finding.since
        - name: Would hold
          type: string
          jsonPath: .finding.wouldHold
          priority: 1
        - name: Plan
          type: string
          jsonPath: .finding.plan
          priority: 1
        - name: Message
          type: string
          jsonPath: .finding.message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            finding:
              type: object
              properties:
                reason:
                  type: string
                  maxLength: 512
                  pattern: ^[A-Z][A-Za-z0-9]*$
                  description: The cause, in one word.
                severity:
                  type: string
                  enum:
                    - error
                    - warning
                  description: An error makes Healthy false.
                subject:
                  type: object
                  properties:
                    kind:
                      type: string
                      maxLength: 512
                      description: A kind of Kubernetes, or ConsulNode, or Controller.
                    namespace:
                      description: Absent for a subject that has none.
                      type: string
                      maxLength: 512
                    name:
                      type: string
                      maxLength: 512
                      description: Its name.
                  required:
                    - kind
                    - name
                  description: What it is about.
                node:
                  description: The catalog node that an instance is on.
                  type: string
                  maxLength: 512
                message:
                  type: string
                  maxLength: 4096
                  description: What is wrong, and what follows from it.
                advice:
                  type: string
                  maxLength: 4096
                  description: One option a line. A command at the end of a line runs as printed.
                since:
                  type: string
                  format: date-time
                  description: When it was first seen.
                held:
                  description: Why it has not been repaired.
                  type: string
                  enum:
                    - Settling
                    - ObserveOnly
                    - Suspended
                    - SourceUnknown
                    - PermissionDenied
                    - OptedOut
                    - NameTaken
                    - NameInvalid
                    - NameInUse
                    - NoSafeSelector
                    - IsServer
                    - Contested
                    - ServiceWasDeleted
                    - NameUnchecked
                    - HasSessions
                    - OwnerUnproven
                    - TooWidespread
                    - BudgetSpent
                plan:
                  description: What the repair would write.
                  type: string
                  maxLength: 4096
                wouldHold:
                  description: The hold that ObserveOnly or Suspended hides.
                  type: string
                  enum:
                    - Settling
                    - ObserveOnly
                    - Suspended
                    - SourceUnknown
                    - PermissionDenied
                    - OptedOut
                    - NameTaken
                    - NameInvalid
                    - NameInUse
                    - NoSafeSelector
                    - IsServer
                    - Contested
                    - ServiceWasDeleted
                    - NameUnchecked
                    - HasSessions
                    - OwnerUnproven
                    - TooWidespread
                    - BudgetSpent
              required:
                - reason
                - severity
                - subject
                - message
                - advice
                - since
              description: One cause on one subject. The operator deletes the object when it is resolved.
          required:
            - finding
          description: Something that is wrong with the mesh, and what to do about it.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshrepairs.meshhealth.dev
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  group: meshhealth.dev
  scope: Cluster
  names:
    kind: MeshRepair
    plural: meshrepairs
    singular: meshrepair
    shortNames:
      - mhr
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Repair
          type: string
          jsonPath: .record.repair
        - name: Namespace
          type: string
          jsonPath: .record.subject.namespace
        - name: Subject
          type: string
          jsonPath: .record.subject.name
        - name: Outcome
          type: string
          jsonPath: .status.outcome
        - name: Approved by
          type: string
          jsonPath: .record.approval.by
        - name: Undo
          type: string
          jsonPath: .status.undo
        - name: Age
          type: date
          jsonPath: .record.time
        - name: Plan
          type: string
          jsonPath: .record.plan
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            record:
              type: object
              properties:
                repair:
                  type: string
                  maxLength: 512
                  description: As in --repair.
                reason:
                  description: Of the finding. Absent for one that is silenced, and for cleanup.
                  type: string
                  maxLength: 512
                subject:
                  type: object
                  properties:
                    kind:
                      type: string
                      maxLength: 512
                      description: A kind of Kubernetes, or ConsulNode, or Controller.
                    namespace:
                      description: Absent for a subject that has none.
                      type: string
                      maxLength: 512
                    name:
                      type: string
                      maxLength: 512
                      description: Its name.
                  required:
                    - kind
                    - name
                  description: What it is about.
                node:
                  description: The catalog node that an instance was on.
                  type: string
                  maxLength: 512
                time:
                  type: string
                  format: date-time
                  description: When the repair was first tried.
                plan:
                  type: string
                  maxLength: 4096
                  description: What it set out to write.
                evidence:
                  description: The finding's message, from the live read before the write.
                  type: string
                  maxLength: 4096
                approval:
                  description: Absent when none was needed.
                  type: object
                  properties:
                    hold:
                      type: string
                      maxLength: 512
                      description: The hold that it lifted.
                    before:
                      type: string
                      format: date-time
                      description: The approval's own limit in time.
                    by:
                      description: Who gave it. Absent if it names nobody.
                      type: string
                      maxLength: 512
                    source:
                      type: string
                      enum:
                        - server
                        - unverified
                      description: Whether the API server vouches for that name, as it does with the chart's policies.
                  required:
                    - hold
                    - before
                    - source
                target:
                  type: string
                  maxLength: 512
                  description: Tells a second try at one repair from another repair.
                removal:
                  description: What was taken out of the catalog, as the ledger names it.
                  type: string
                  maxLength: 512
                removed:
                  description: All that was removed, each as JSON and without secrets. For Consul, bodies for /v1/catalog/register.
                  type: array
                  items:
                    type: string
                leftOut:
                  description: What `removed` lacks, since it may be a secret. An undo cannot put it back.
                  type: array
                  items:
                    type: string
                    maxLength: 512
                omitted:
                  description: How many more were removed than fit here. The log has them.
                  type: integer
                  minimum: 0
              required:
                - repair
                - subject
                - time
                - plan
                - target
              description: What was done, and why. It cannot be changed.
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: a record cannot be changed
            spec:
              description: What a person asks for.
              type: object
              properties:
                undo:
                  description: Asks for removed instances to be put back, and left alone while this object exists.
                  type: object
                  properties:
                    by:
                      description: Who asks. With the chart's policies, the API server refuses any name but the writer's.
                      type: string
                      maxLength: 512
                    time:
                      description: When it was asked for. A request that has waited for an hour is refused.
                      type: string
                      format: date-time
            status:
              description: How it ended.
              type: object
              properties:
                outcome:
                  description: Absent until it is known.
                  type: string
                  enum:
                    - succeeded
                    - unverified
                    - abandoned
                    - failed
                message:
                  description: What happened.
                  type: string
                  maxLength: 4096
                undo:
                  description: What has become of the request to undo it.
                  type: string
                  enum:
                    - waiting
                    - done
                    - refused
                undoMessage:
                  description: What was put back, or why not.
                  type: string
                  maxLength: 4096
          required:
            - record
          description: One repair that the operator made or tried.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshsummaries.meshhealth.dev
  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  group: meshhealth.dev
  scope: Cluster
  names:
    kind: MeshSummary
    plural: meshsummaries
    singular: meshsummary
    shortNames:
      - mhs
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: State
          type: string
          jsonPath: .summary.state
        - name: Fault
          type: string
          jsonPath: .summary.faults[0].reason
        - name: Heartbeat
          type: date
          jsonPath: .summary.heartbeat
      schema:
        openAPIV3Schema:
          type: object
          properties:
            summary:
              type: object
              properties:
                heartbeat:
                  type: string
                  format: date-time
                  description: Renewed every minute while the operator runs.
                state:
                  type: string
                  enum:
                    - Watching
                    - Surveying
                    - Blind
                    - Stopped
                  description: Only while it is Watching does an absent finding mean anything.
                blindTo:
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 512
                  description: The sources that cannot be read.
                consul:
                  type: boolean
                  description: Whether it has an address for Consul.
                controlPlane:
                  description: The Pods of Consul's release.
                  type: object
                  properties:
                    version:
                      description: Of consul-k8s.
                      type: string
                      maxLength: 512
                    components:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            maxLength: 512
                          ready:
                            type: integer
                            minimum: 0
                          wanted:
                            type: integer
                            minimum: 0
                        required:
                          - name
                          - ready
                          - wanted
                  required:
                    - components
                faults:
                  maxItems: 20
                  type: array
                  items:
                    type: object
                    properties:
                      reason:
                        type: string
                        maxLength: 512
                      subject:
                        type: object
                        properties:
                          kind:
                            type: string
                            maxLength: 512
                          name:
                            type: string
                            maxLength: 512
                        required:
                          - kind
                          - name
                      since:
                        type: string
                        format: date-time
                      message:
                        type: string
                        maxLength: 4096
                        description: What the reason means. The finding itself may name any team.
                      namespaces:
                        description: Digests of those that it blocks. Absent if it blocks all.
                        maxItems: 5000
                        type: array
                        items:
                          type: string
                          maxLength: 16
                    required:
                      - reason
                      - subject
                      - since
                      - message
                  description: The errors that are no team's own, and that block workloads.
                unchecked:
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 512
                  description: The reasons that are not looked for, or only in part.
                watched:
                  description: Digests of the namespaces that are watched. Absent if all are.
                  maxItems: 5000
                  type: array
                  items:
                    type: string
                    maxLength: 16
                excluded:
                  maxItems: 5000
                  type: array
                  items:
                    type: string
                    maxLength: 16
                  description: Digests of the namespaces that are left out.
                silenced:
                  maxItems: 5000
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        type: string
                        maxLength: 512
                      count:
                        type: integer
                        minimum: 0
                    required:
                      - namespace
                      - count
                omitted:
                  type: boolean
                  description: There are findings that have no MeshFinding.
              required:
                - heartbeat
                - state
                - blindTo
                - consul
                - faults
                - unchecked
                - excluded
                - silenced
                - omitted
              description: What a team needs to know of the operator and of the whole mesh.
          required:
            - summary
          description: Whether the operator runs, and what blocks the whole mesh. Every user may read it.
{{- end }}
