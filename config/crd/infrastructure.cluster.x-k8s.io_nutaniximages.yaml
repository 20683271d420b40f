---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: nutaniximages.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    kind: NutanixImage
    listKind: NutanixImageList
    plural: nutaniximages
    singular: nutaniximage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Image
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          NutanixImage is one request that Prism Central download a disk image, unless it has it. Like a Job, it
          does nothing more once it is Ready or Failed. Deleting it stops no download, and deletes no image.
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
            description: spec cannot be changed.
            properties:
              clusterName:
                description: clusterName is the Cluster whose Prism Central gets the
                  image, and whose ownership category the image gets.
                maxLength: 253
                minLength: 1
                type: string
              credentialsSecret:
                description: credentialsSecret replaces the NutanixCluster's credentials.
                properties:
                  name:
                    description: name is the object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              name:
                description: |-
                  name is the image's name in Prism Central. An image of this name that the provider
                  made earlier is taken for the one asked for, so give each content a name of its own.
                maxLength: 256
                minLength: 1
                type: string
              project:
                description: project is that of the VMs that will use the image. It
                  matters where images belong to projects.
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
              sha256:
                description: sha256 is the digest that Prism Central checks the downloaded
                  file against.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
              ttlSecondsAfterFinished:
                description: ttlSecondsAfterFinished has the provider delete this
                  object so long after it is Ready or Failed.
                format: int32
                minimum: 0
                type: integer
              url:
                description: url is where Prism Central downloads the image from.
                  It has no user, password or query.
                maxLength: 2048
                pattern: ^https?://[^/?#@]+(/[^?#]*)?$
                type: string
              urlSecret:
                description: |-
                  urlSecret names a Secret whose key url has that address, which may then hold credentials.
                  The Secret must have this NutanixImage as an owner, so that no other Secret can be sent out.
                properties:
                  name:
                    description: name is the object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
            required:
            - clusterName
            - name
            - sha256
            type: object
            x-kubernetes-validations:
            - message: spec cannot be changed; create another NutanixImage
              rule: self == oldSelf
            - message: give one of url and urlSecret
              rule: has(self.url) != has(self.urlSecret)
          status:
            description: status says what became of the request.
            properties:
              finishedAt:
                description: finishedAt is when the phase became Ready or Failed.
                format: date-time
                type: string
              message:
                description: message says the same in words. It never has the URL.
                type: string
              phase:
                description: phase is Pending, then Ready once Prism Central has the
                  whole image, or Failed.
                enum:
                - Pending
                - Ready
                - Failed
                type: string
              reason:
                description: reason is a code for what the request waits for, or why
                  it failed.
                type: string
              uuid:
                description: uuid is the image's UUID in Prism Central.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
