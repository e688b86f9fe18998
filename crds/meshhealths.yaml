# Generated from src/api/ by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshhealths.meshhealth.dev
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
