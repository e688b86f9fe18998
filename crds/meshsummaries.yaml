# Generated from src/api/ by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshsummaries.meshhealth.dev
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
