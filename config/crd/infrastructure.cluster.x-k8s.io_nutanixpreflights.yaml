---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: nutanixpreflights.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    kind: NutanixPreflight
    listKind: NutanixPreflightList
    plural: nutanixpreflights
    singular: nutanixpreflight
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.checks[?(@.name=="PrismAccess")].passed
      name: Access
      type: boolean
    - jsonPath: .status.checks[?(@.name=="VMsExist")].passed
      name: VMs
      type: boolean
    - jsonPath: .status.checks[?(@.name=="TemplateResolves")].passed
      name: Template
      type: boolean
    - jsonPath: .status.checks[?(@.name=="UserDataExists")].passed
      name: User data
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          NutanixPreflight asks the provider whether it could take over some VMs and
          create more like them. The checks repeat, and only read from Prism Central.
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
            description: NutanixPreflightSpec lists what to check.
            properties:
              clusterName:
                description: clusterName is the Cluster whose Prism Central is asked.
                maxLength: 253
                minLength: 1
                type: string
              dataSecretName:
                description: dataSecretName is a Secret that must hold user data,
                  unless the template has a bootstrapRef.
                maxLength: 253
                type: string
              failureDomain:
                description: failureDomain overrides the template's cluster and subnets.
                maxLength: 256
                type: string
              providerIDs:
                description: providerIDs are VMs that must exist.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              templateGeneration:
                description: templateGeneration is the earliest generation of the
                  template that may be checked.
                format: int64
                type: integer
              templateName:
                description: |-
                  templateName is a NutanixMachineTemplate to resolve. Its credentials are
                  used for every check. When it is unset, no template is checked.
                maxLength: 253
                type: string
              templateUID:
                description: templateUID is the template's UID. When it is set, no
                  other template of that name is checked.
                maxLength: 128
                type: string
              version:
                description: version is the Kubernetes version for the template's
                  imageLookup.
                maxLength: 256
                type: string
            required:
            - clusterName
            type: object
          status:
            description: NutanixPreflightStatus holds the latest results.
            properties:
              checks:
                description: checks has one entry for each check.
                items:
                  description: NutanixPreflightCheck is the result of one check.
                  properties:
                    fix:
                      description: fix says what to do about a failure.
                      type: string
                    message:
                      description: message says what was found.
                      type: string
                    name:
                      description: name is PrismAccess, VMsExist, TemplateResolves
                        or UserDataExists.
                      type: string
                    passed:
                      description: passed is false if the check failed or could not
                        be made.
                      type: boolean
                  required:
                  - name
                  - passed
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              observedGeneration:
                description: observedGeneration is the generation that was checked.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
