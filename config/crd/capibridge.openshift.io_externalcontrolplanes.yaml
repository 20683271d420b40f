---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: externalcontrolplanes.capibridge.openshift.io
spec:
  group: capibridge.openshift.io
  names:
    kind: ExternalControlPlane
    listKind: ExternalControlPlaneList
    plural: externalcontrolplanes
    singular: externalcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.initialization.controlPlaneInitialized
      name: Initialized
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ExternalControlPlane tells Cluster API that the cluster has a control plane,
          which something else manages. The operator keeps one; it has no settings.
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
          status:
            default: {}
            description: status is constant.
            properties:
              externalManagedControlPlane:
                default: true
                description: |-
                  externalManagedControlPlane is always true. Without it, Cluster API
                  deletes a worker without draining it.
                type: boolean
                x-kubernetes-validations:
                - message: externalManagedControlPlane is always true
                  rule: self
              initialization:
                default: {}
                description: initialization tells Cluster API that it can reach the
                  cluster's Nodes.
                properties:
                  controlPlaneInitialized:
                    default: true
                    description: 'controlPlaneInitialized is always true: the control
                      plane is the one that serves this object.'
                    type: boolean
                    x-kubernetes-validations:
                    - message: controlPlaneInitialized is always true
                      rule: self
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
