---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: machinerollouts.capibridge.openshift.io
spec:
  group: capibridge.openshift.io
  names:
    kind: MachineRollout
    listKind: MachineRolloutList
    plural: machinerollouts
    singular: machinerollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.replicas
      name: Desired
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .status.remaining
      name: Remaining
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MachineRollout replaces the machines that differ from the template of the set or pool of its
          name. oc capi rollout start makes one, and so does a MachineRolloutPolicy. It counts only
          while that set's MachineDeployment owns it, so one that is restored from a backup replaces nothing.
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
            description: spec is the request.
            properties:
              automatic:
                description: |-
                  automatic is true if nobody typed a command: a policy began the rollout, and it keeps
                  to that policy's windows and ends with it, or an edit of a RollingUpdate pool did.
                type: boolean
              machines:
                description: machines names Machines to replace even if they match
                  the template.
                items:
                  maxLength: 253
                  type: string
                maxItems: 5000
                type: array
                x-kubernetes-list-type: set
              maxSurge:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  maxSurge is how many machines the set may have beyond its replicas: a number,
                  or a percentage of the replicas, rounded up. It defaults to 1.
                maxLength: 8
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number such as 1, with no quotes, or a percentage
                    from 0% to 100%
                  rule: 'type(self) == string ? self.matches(''^(100|[1-9]?[0-9])%$'')
                    : self >= 0'
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  maxUnavailable is how many of the replicas may be out of service: a number,
                  or a percentage, rounded down. It defaults to 0.
                maxLength: 8
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number such as 1, with no quotes, or a percentage
                    from 0% to 100%
                  rule: 'type(self) == string ? self.matches(''^(100|[1-9]?[0-9])%$'')
                    : self >= 0'
              minReadySeconds:
                description: minReadySeconds is how long a Node must have been Ready
                  to count as in service. It defaults to the set's own.
                format: int32
                minimum: 0
                type: integer
              paused:
                description: paused keeps the rollout from taking its next step. A
                  drain that has begun goes on.
                type: boolean
              progressDeadlineSeconds:
                description: |-
                  progressDeadlineSeconds is how long a replacement may take to become Ready,
                  or an old machine to go, before the rollout is stalled. It defaults to 1800.
                format: int32
                minimum: 1
                type: integer
            type: object
            x-kubernetes-validations:
            - message: with a maxSurge of 0, maxUnavailable must be at least 1, or
                no machine could be replaced
              rule: '!has(self.maxSurge) || !(string(self.maxSurge) in [''0'', ''0%''])
                || has(self.maxUnavailable) && !(string(self.maxUnavailable) in [''0'',
                ''0%''])'
          status:
            description: status is how far it has come.
            properties:
              conditions:
                description: conditions has Complete.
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
              draining:
                description: draining counts those of them that are being drained
                  or deleted.
                format: int32
                type: integer
              lastProgressTime:
                description: lastProgressTime is when the rollout last began, went
                  on, or took a step. The deadline runs from then.
                format: date-time
                type: string
              message:
                description: message says what it waits for, or what is wrong.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              phase:
                description: phase is Progressing, Paused, Held, Stalled, Complete
                  or Cancelled. The last two are final.
                enum:
                - Progressing
                - Paused
                - Held
                - Stalled
                - Complete
                - Cancelled
                type: string
              reason:
                description: reason is one word for why it is in that phase.
                type: string
              remaining:
                description: remaining counts the machines that are still to be replaced,
                  with those that are being drained.
                format: int32
                type: integer
              replicas:
                description: replicas is how many machines the set asks for.
                format: int32
                type: integer
              skipped:
                description: skipped names the Machines that are left as they are,
                  because they are marked not to be disturbed.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              templateChanged:
                description: templateChanged is true once the rollout has met a machine
                  that differs from the template.
                type: boolean
              templateName:
                description: templateName is the NutanixMachineTemplate that the replacements
                  are made from.
                type: string
              updated:
                description: updated counts the machines that need no replacing, and
                  are in service.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
