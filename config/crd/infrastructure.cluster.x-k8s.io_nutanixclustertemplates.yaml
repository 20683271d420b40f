---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: nutanixclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: NutanixClusterTemplate
    listKind: NutanixClusterTemplateList
    plural: nutanixclustertemplates
    singular: nutanixclustertemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          NutanixClusterTemplate describes the NutanixClusters of a ClusterClass. Only
          clusterctl installs it, since the operator's Cluster API has no ClusterClass.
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
            description: NutanixClusterTemplateSpec holds the template.
            properties:
              template:
                description: template is copied into the NutanixCluster of each Cluster
                  of a ClusterClass.
                properties:
                  metadata:
                    description: metadata is given to each NutanixCluster.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are given to each object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: labels are given to each object.
                        type: object
                    type: object
                  spec:
                    description: spec is each NutanixCluster's, before the ClusterClass's
                      patches.
                    properties:
                      controlPlaneEndpoint:
                        description: controlPlaneEndpoint is the address of the cluster's
                          API server.
                        properties:
                          host:
                            description: host is a DNS name or an IP address.
                            maxLength: 512
                            type: string
                          port:
                            description: port is a TCP port.
                            format: int32
                            type: integer
                        type: object
                      controlPlaneFailureDomains:
                        description: |-
                          controlPlaneFailureDomains names the NutanixFailureDomains that
                          control-plane machines are spread over. Workers can use any.
                        items:
                          description: |-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
                          properties:
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      createIfMissing:
                        description: |-
                          createIfMissing lists what the provider may create in Prism Central when a
                          new VM needs it. CAPX has no such field.
                        properties:
                          images:
                            description: |-
                              images are created when a machine names one that does not exist. They get
                              the ownership category.
                            items:
                              description: NutanixImageSource is a disk image that
                                Prism Central can download.
                              properties:
                                name:
                                  description: name is the image's name in Prism Central.
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                sha256:
                                  description: |-
                                    sha256 is the digest that Prism Central checks the downloaded file against.
                                    It defaults to the URL's parameter sha256, if there is one.
                                  maxLength: 64
                                  pattern: ^[0-9a-f]{64}$
                                  type: string
                                url:
                                  description: url is where Prism Central downloads
                                    it from.
                                  maxLength: 2048
                                  pattern: ^https?://
                                  type: string
                              required:
                              - name
                              - url
                              type: object
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          ownershipCategory:
                            description: |-
                              ownershipCategory allows creating kubernetes-io-cluster-CLUSTER with the
                              value owned, by which the OpenShift installer finds what to destroy.
                            type: boolean
                        type: object
                      failureDomains:
                        description: failureDomains defines failure domains in place.
                          Prefer NutanixFailureDomain objects.
                        items:
                          description: NutanixFailureDomainConfig is a failure domain
                            defined in place.
                          properties:
                            cluster:
                              description: cluster is the Prism Element that runs
                                the VMs.
                              properties:
                                name:
                                  description: name is the entity's exact name. It
                                    must match only one entity.
                                  minLength: 1
                                  type: string
                                type:
                                  description: type says which of uuid and name is
                                    set.
                                  enum:
                                  - uuid
                                  - name
                                  type: string
                                uuid:
                                  description: uuid is the entity's UUID. Prism's
                                    UUIDs need not follow RFC 4122.
                                  maxLength: 36
                                  pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                                  type: string
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - message: name is required when type is name, and not
                                  allowed otherwise
                                rule: (self.type == 'name') == has(self.name)
                              - message: uuid is required when type is uuid, and not
                                  allowed otherwise
                                rule: (self.type == 'uuid') == has(self.uuid)
                            controlPlane:
                              description: controlPlane says whether control-plane
                                machines may go here.
                              type: boolean
                            name:
                              description: name is what a Machine's spec.failureDomain
                                refers to.
                              maxLength: 64
                              minLength: 1
                              type: string
                            subnets:
                              description: subnets lists one subnet for each NIC.
                              items:
                                description: NutanixResourceIdentifier picks one entity
                                  in Prism Central.
                                properties:
                                  name:
                                    description: name is the entity's exact name.
                                      It must match only one entity.
                                    minLength: 1
                                    type: string
                                  type:
                                    description: type says which of uuid and name
                                      is set.
                                    enum:
                                    - uuid
                                    - name
                                    type: string
                                  uuid:
                                    description: uuid is the entity's UUID. Prism's
                                      UUIDs need not follow RFC 4122.
                                    maxLength: 36
                                    pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-validations:
                                - message: name is required when type is name, and
                                    not allowed otherwise
                                  rule: (self.type == 'name') == has(self.name)
                                - message: uuid is required when type is uuid, and
                                    not allowed otherwise
                                  rule: (self.type == 'uuid') == has(self.uuid)
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cluster
                          - name
                          - subnets
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      prismCentral:
                        description: |-
                          prismCentral is the Prism Central that manages the VMs. Without it the
                          provider uses its own default, if it has one.
                        properties:
                          additionalTrustBundle:
                            description: additionalTrustBundle holds certificate authorities
                              to trust beside the system's.
                            properties:
                              data:
                                description: data is the bundle itself.
                                type: string
                              kind:
                                description: kind is String for data, or ConfigMap
                                  for name and namespace.
                                enum:
                                - String
                                - ConfigMap
                                type: string
                              name:
                                description: name is a ConfigMap with the key ca-bundle.crt
                                  or ca.crt.
                                type: string
                              namespace:
                                description: namespace is the ConfigMap's. The default
                                  is the NutanixCluster's.
                                type: string
                            required:
                            - kind
                            type: object
                          address:
                            description: address is a DNS name or an IP address, with
                              no scheme or port.
                            maxLength: 256
                            type: string
                          api:
                            description: |-
                              api is the API to speak. Auto, the default, uses v4 where Prism Central
                              serves it and v3 elsewhere. CAPX has no such field.
                            enum:
                            - Auto
                            - v3
                            - v4
                            type: string
                          credentialRef:
                            description: credentialRef names the Secret whose key
                              "credentials" holds a password or an API key.
                            properties:
                              kind:
                                description: kind is Secret.
                                enum:
                                - Secret
                                type: string
                              name:
                                description: name is the Secret's name.
                                minLength: 1
                                type: string
                              namespace:
                                description: namespace must be unset or the NutanixCluster's
                                  own.
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          insecure:
                            description: insecure turns off the checking of Prism
                              Central's certificate.
                            type: boolean
                          port:
                            default: 9440
                            description: port is the HTTPS port.
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                        required:
                        - address
                        - port
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set only one of failureDomains and controlPlaneFailureDomains
                      rule: '!has(self.failureDomains) || !has(self.controlPlaneFailureDomains)'
                required:
                - spec
                type: object
            required:
            - template
            type: object
        type: object
    served: true
    storage: true
