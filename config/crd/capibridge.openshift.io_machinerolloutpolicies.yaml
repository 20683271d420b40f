---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: machinerolloutpolicies.capibridge.openshift.io
spec:
  group: capibridge.openshift.io
  names:
    kind: MachineRolloutPolicy
    listKind: MachineRolloutPolicyList
    plural: machinerolloutpolicies
    singular: machinerolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].reason
      name: Reason
      type: string
    - jsonPath: .spec.timeZone
      name: Time zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MachineRolloutPolicy has the set or pool of its name rolled whenever
          a machine differs from the template.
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
            description: spec says when and how fast.
            properties:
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
              progressDeadlineSeconds:
                description: |-
                  progressDeadlineSeconds is how long a replacement may take to become Ready,
                  or an old machine to go, before the rollout is stalled. It defaults to 1800.
                format: int32
                minimum: 1
                type: integer
              timeZone:
                description: timeZone is that of the windows, by its IANA name, such
                  as Europe/Berlin or UTC.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be an IANA time zone, such as Europe/Berlin or UTC
                  rule: self.matches('^[A-Z][A-Za-z0-9_+/-]*$') && self != 'Local'
                    && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
              windows:
                description: windows are the only times at which the policy makes
                  or drains a machine. With none, any time will do.
                items:
                  description: MaintenanceWindow is a time of the week in which a
                    drain may begin.
                  properties:
                    days:
                      description: days are those on which the window opens. It defaults
                        to every day.
                      items:
                        description: Weekday is a day's name in English.
                        enum:
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    end:
                      description: end is when it closes. If that is not later than
                        start, it is on the next day.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: start is when the window opens, such as "22:00".
                        In YAML it needs its quotes.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: 'windows and timeZone go together: set both, or neither'
              rule: has(self.windows) == has(self.timeZone)
            - message: with a maxSurge of 0, maxUnavailable must be at least 1, or
                no machine could be replaced
              rule: '!has(self.maxSurge) || !(string(self.maxSurge) in [''0'', ''0%''])
                || has(self.maxUnavailable) && !(string(self.maxUnavailable) in [''0'',
                ''0%''])'
          status:
            description: status says whether the policy applies.
            properties:
              conditions:
                description: conditions has Active.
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
