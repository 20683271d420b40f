---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: handovers.capibridge.openshift.io
spec:
  group: capibridge.openshift.io
  names:
    kind: Handover
    listKind: HandoverList
    plural: handovers
    singular: handover
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.subject.kind
      name: Kind
      type: string
    - jsonPath: .spec.phase
      name: Phase
      type: string
    - jsonPath: .spec.target
      name: Target
      type: string
    - jsonPath: .spec.standalone
      name: Standalone
      type: boolean
    - jsonPath: .status.machines
      name: Machines
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Synchronized")].status
      name: Synchronized
      type: string
    - jsonPath: .status.conditions[?(@.type=="Migratable")].status
      name: Migratable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].message
      name: Waiting
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Handover records which API controls a Machine API MachineSet, or a Machine
          that has no set, and is the parameter of the admission policy that fences the
          Machine API off. The operator keeps one for each, and for each pool; admins only read them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is the state of the handover.
            properties:
              clusterAPIName:
                description: |-
                  clusterAPIName names the subject's MachineDeployment and Cluster API
                  MachineSet, or its Cluster API Machine.
                maxLength: 63
                minLength: 1
                type: string
              phase:
                description: phase is how far the handover has come.
                enum:
                - MachineAPI
                - Fencing
                - Adopting
                - Releasing
                - ClusterAPI
                - Pausing
                - Returning
                - Unfencing
                - Detaching
                type: string
              previousProviderSpec:
                description: |-
                  previousProviderSpec is the providerSpec that the set's machines were made from
                  before that template's, as JSON. oc capi rollout undo goes back to it.
                type: string
              requestedByField:
                description: |-
                  requestedByField is true while the request stands in the subject's
                  spec.authoritativeAPI, so that changing that field back asks for a rollback.
                type: boolean
              restored:
                description: |-
                  restored is true from when this object comes from a backup, or is worked out from
                  restored objects, until the subject is whole. The others are given time to arrive.
                type: boolean
              standalone:
                description: 'standalone is true of a pool: a MachineDeployment with
                  no MachineSet in front of it.'
                type: boolean
              subject:
                description: subject is what moves between the APIs.
                properties:
                  kind:
                    description: kind is MachineSet, or Machine for one that has no
                      set.
                    enum:
                    - MachineSet
                    - Machine
                    type: string
                  name:
                    description: name is the object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: subject is immutable
                  rule: self == oldSelf
              target:
                description: target is the API that was last asked for.
                enum:
                - MachineAPI
                - ClusterAPI
                - Migrating
                type: string
                x-kubernetes-validations:
                - message: target is MachineAPI or ClusterAPI
                  rule: self != 'Migrating'
              template:
                description: template is the MachineSet's last template that converted,
                  as JSON. New machines follow it.
                type: string
            required:
            - clusterAPIName
            - phase
            - subject
            - target
            type: object
          status:
            description: status is what the operator last observed.
            properties:
              authority:
                description: authority is the API in control.
                enum:
                - MachineAPI
                - ClusterAPI
                - Migrating
                type: string
              checks:
                description: |-
                  checks are the findings behind the Migratable condition. In the phase ClusterAPI
                  they say whether a new machine could be made. A name can repeat.
                items:
                  description: Check is one finding about whether the subject can
                    move.
                  properties:
                    fix:
                      description: fix says what to do about it.
                      type: string
                    message:
                      description: message says what was found.
                      type: string
                    name:
                      description: name says what was checked, such as Conversion,
                        Machines, Secrets or TemplateResolves.
                      type: string
                    result:
                      description: result is the verdict.
                      enum:
                      - Passed
                      - Warning
                      - Pending
                      - Failed
                      type: string
                  required:
                  - name
                  - result
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: conditions are Synchronized, Migratable, Progressing,
                  and Detachable or Attachable.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              machines:
                description: machines counts the subject's Machines that are not being
                  deleted.
                format: int32
                type: integer
              observedGeneration:
                description: observedGeneration is the generation of the Handover
                  that this status describes.
                format: int64
                type: integer
              outdatedMachines:
                description: outdatedMachines names the Machines whose VM differs
                  from the template.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              subjectGeneration:
                description: subjectGeneration is the generation of the subject that
                  this status describes.
                format: int64
                type: integer
              templateName:
                description: templateName is the NutanixMachineTemplate that the subject
                  converts to.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
