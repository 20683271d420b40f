---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
  name: nutanixfailuredomains.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: NutanixFailureDomain
    listKind: NutanixFailureDomainList
    plural: nutanixfailuredomains
    shortNames:
    - nfd
    singular: nutanixfailuredomain
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.prismElementCluster.name
      name: Element
      type: string
    - jsonPath: .spec.prismElementCluster.uuid
      name: Element UUID
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          NutanixFailureDomain is a Prism Element and its subnets. A Machine picks one
          by name, in spec.failureDomain.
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
            description: NutanixFailureDomainSpec places VMs. An edit affects only
              later machines.
            properties:
              prismElementCluster:
                description: prismElementCluster is the Prism Element that runs the
                  VMs.
                properties:
                  name:
                    description: name is the entity's exact name. It must match only
                      one entity.
                    minLength: 1
                    type: string
                  type:
                    description: type says which of uuid and name is set.
                    enum:
                    - uuid
                    - name
                    type: string
                  uuid:
                    description: uuid is the entity's UUID. Prism's UUIDs need not
                      follow RFC 4122.
                    maxLength: 36
                    pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: name is required when type is name, and not allowed otherwise
                  rule: (self.type == 'name') == has(self.name)
                - message: uuid is required when type is uuid, and not allowed otherwise
                  rule: (self.type == 'uuid') == has(self.uuid)
              subnets:
                description: subnets lists one subnet for each NIC. The first is the
                  primary NIC.
                items:
                  description: NutanixResourceIdentifier picks one entity in Prism
                    Central.
                  properties:
                    name:
                      description: name is the entity's exact name. It must match
                        only one entity.
                      minLength: 1
                      type: string
                    type:
                      description: type says which of uuid and name is set.
                      enum:
                      - uuid
                      - name
                      type: string
                    uuid:
                      description: uuid is the entity's UUID. Prism's UUIDs need not
                        follow RFC 4122.
                      maxLength: 36
                      pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                      type: string
                  required:
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: name is required when type is name, and not allowed otherwise
                    rule: (self.type == 'name') == has(self.name)
                  - message: uuid is required when type is uuid, and not allowed otherwise
                    rule: (self.type == 'uuid') == has(self.uuid)
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            required:
            - prismElementCluster
            - subnets
            type: object
            x-kubernetes-validations:
            - message: subnets lists the same subnet twice
              rule: self.subnets.all(a, self.subnets.exists_one(b, a == b))
        type: object
    served: true
    storage: true
    subresources: {}
