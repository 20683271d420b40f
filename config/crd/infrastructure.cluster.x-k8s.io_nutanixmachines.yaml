---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: nutanixmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: NutanixMachine
    listKind: NutanixMachineList
    plural: nutanixmachines
    shortNames:
    - nma
    singular: nutanixmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.powerState
      name: Power
      type: string
    - jsonPath: .status.addresses[?(@.type=="InternalIP")].address
      name: Address
      type: string
    - jsonPath: .status.zone
      name: Zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.failureDomain
      name: FailureDomain
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: NutanixMachine is the VM behind a Cluster API Machine.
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
            description: |-
              NutanixMachineSpec describes a VM. Apart from providerID and
              credentialsSecret, it is read only when the VM is created.
            properties:
              additionalCategories:
                description: |-
                  additionalCategories are put on the VM. Each must exist already. A key
                  may appear with several values.
                items:
                  description: NutanixCategoryIdentifier is one value of a Prism Central
                    category.
                  properties:
                    key:
                      description: key is the category's name.
                      type: string
                    value:
                      description: value is one of the category's values.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              bootType:
                description: bootType is the firmware. When it is unset, Prism chooses.
                enum:
                - legacy
                - uefi
                - secureboot
                type: string
              bootstrapRef:
                description: |-
                  bootstrapRef replaces the Machine's bootstrap data. Kind Secret names a
                  Secret in this namespace. Kind Image names an ISO image in Prism Central,
                  which is attached as a CD-ROM.
                properties:
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  fieldPath:
                    description: |-
                      If referring to a piece of an object instead of an entire object, this string
                      should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                      For example, if the object reference is to a container within a pod, this would take on a value like:
                      "spec.containers{name}" (where "name" refers to the name of the container that triggered
                      the event) or if no container name is specified "spec.containers[2]" (container with
                      index 2 in this pod). This syntax is chosen only to have some well-defined way of
                      referencing a part of an object.
                    type: string
                  kind:
                    description: |-
                      Kind of the referent.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                    type: string
                  name:
                    description: |-
                      Name of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                    type: string
                  namespace:
                    description: |-
                      Namespace of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                    type: string
                  resourceVersion:
                    description: |-
                      Specific resourceVersion to which this reference is made, if any.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                    type: string
                  uid:
                    description: |-
                      UID of the referent.
                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              cluster:
                description: |-
                  cluster is the Prism Element that runs the VM. The Machine's failure
                  domain overrides it.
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
              credentialsSecret:
                description: |-
                  credentialsSecret names a Secret in this namespace that replaces the
                  NutanixCluster's credentials for this machine. CAPX has no such field.
                properties:
                  name:
                    description: name is the object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              dataDisks:
                description: dataDisks are attached after the system disk.
                items:
                  description: NutanixMachineVMDisk is a data disk or a CD-ROM.
                  properties:
                    dataSource:
                      description: dataSource is an image to clone the disk from,
                        or to put in the CD-ROM.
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
                          description: uuid is the entity's UUID. Prism's UUIDs need
                            not follow RFC 4122.
                          maxLength: 36
                          pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: name is required when type is name, and not allowed
                          otherwise
                        rule: (self.type == 'name') == has(self.name)
                      - message: uuid is required when type is uuid, and not allowed
                          otherwise
                        rule: (self.type == 'uuid') == has(self.uuid)
                    deviceProperties:
                      description: |-
                        deviceProperties says how the device is attached. The default is a SCSI
                        disk at the next free index.
                      properties:
                        adapterType:
                          description: |-
                            adapterType is the bus. A secure-boot VM has no IDE bus, so its IDE
                            devices are attached to SATA.
                          enum:
                          - SCSI
                          - IDE
                          - PCI
                          - SATA
                          - SPAPR
                          type: string
                        deviceIndex:
                          description: |-
                            deviceIndex is the position on the bus. 0 means the next free one, unless
                            literalDeviceIndex is true. The system disk is at SCSI index 0.
                          format: int32
                          minimum: 0
                          type: integer
                        deviceType:
                          default: Disk
                          description: deviceType is Disk or CDRom.
                          enum:
                          - Disk
                          - CDRom
                          type: string
                        literalDeviceIndex:
                          description: |-
                            literalDeviceIndex makes a deviceIndex of 0 mean position 0, as it does in
                            the Machine API. CAPX has no such field.
                          type: boolean
                      required:
                      - adapterType
                      - deviceType
                      type: object
                    diskSize:
                      anyOf:
                      - type: integer
                      - type: string
                      description: diskSize is at least 1Gi. It is rounded down to
                        a whole MiB.
                      pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    storageConfig:
                      description: storageConfig says where the disk is stored.
                      properties:
                        diskMode:
                          default: Standard
                          description: diskMode is Standard, or Flash to pin the disk
                            to the fastest tier.
                          enum:
                          - Standard
                          - Flash
                          type: string
                        storageContainer:
                          description: storageContainer holds the disk. When it is
                            unset, Prism chooses.
                          properties:
                            name:
                              description: name is the entity's exact name. It must
                                match only one entity.
                              minLength: 1
                              type: string
                            type:
                              description: type says which of uuid and name is set.
                              enum:
                              - uuid
                              - name
                              type: string
                            uuid:
                              description: uuid is the entity's UUID. Prism's UUIDs
                                need not follow RFC 4122.
                              maxLength: 36
                              pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                              type: string
                          required:
                          - type
                          type: object
                          x-kubernetes-validations:
                          - message: name is required when type is name, and not allowed
                              otherwise
                            rule: (self.type == 'name') == has(self.name)
                          - message: uuid is required when type is uuid, and not allowed
                              otherwise
                            rule: (self.type == 'uuid') == has(self.uuid)
                      required:
                      - diskMode
                      type: object
                  required:
                  - diskSize
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              gpus:
                description: gpus has one entry for each GPU to attach.
                items:
                  description: NutanixGPU asks for one free GPU of a model.
                  properties:
                    deviceID:
                      description: deviceID is the model's device ID.
                      format: int64
                      type: integer
                    name:
                      description: name is the model's name, as Prism shows it.
                      type: string
                    type:
                      description: type says which of deviceID and name is used. The
                        other is ignored.
                      enum:
                      - deviceID
                      - name
                      type: string
                  required:
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              image:
                description: image is the disk image that the system disk is cloned
                  from.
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
              imageLookup:
                description: imageLookup picks the newest disk image whose name fits
                  a pattern.
                properties:
                  baseOS:
                    description: baseOS is the value of .BaseOS.
                    minLength: 1
                    type: string
                  format:
                    default: capx-{{.BaseOS}}-{{.K8sVersion}}-*
                    description: |-
                      format is a Go template that gives a regular expression for the image's
                      name. It can use .BaseOS, and .K8sVersion, which is the Machine's version
                      without its leading v.
                    type: string
                required:
                - baseOS
                type: object
              memorySize:
                anyOf:
                - type: integer
                - type: string
                description: memorySize is at least 2Gi. It is rounded down to a whole
                  MiB.
                pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                x-kubernetes-int-or-string: true
              project:
                description: project is the Prism Central project that the VM belongs
                  to.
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
              providerID:
                description: |-
                  providerID is nutanix:// and the VM's UUID. The provider sets it once the
                  VM exists. Set it beforehand to adopt a VM: a NutanixMachine that has one
                  never creates a VM. The ID of another machine's VM is refused,
                  and a template's value is ignored.
                type: string
              subnet:
                description: |-
                  subnet lists one subnet for each NIC. The first is the primary NIC. The
                  Machine's failure domain overrides it.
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
                type: array
                x-kubernetes-list-type: atomic
              systemDiskSize:
                anyOf:
                - type: integer
                - type: string
                description: systemDiskSize is at least 20Gi. It is rounded down to
                  a whole MiB.
                pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                x-kubernetes-int-or-string: true
              vcpuSockets:
                description: vcpuSockets is the number of CPU sockets.
                format: int32
                minimum: 1
                type: integer
              vcpusPerSocket:
                description: vcpusPerSocket is the number of cores in each socket.
                format: int32
                minimum: 1
                type: integer
            required:
            - memorySize
            - systemDiskSize
            - vcpuSockets
            - vcpusPerSocket
            type: object
            x-kubernetes-validations:
            - message: set exactly one of image and imageLookup
              rule: has(self.image) != has(self.imageLookup)
            - message: subnet lists the same subnet twice
              rule: '!has(self.subnet) || self.subnet.all(a, self.subnet.exists_one(b,
                a == b))'
          status:
            description: NutanixMachineStatus is what the provider last saw of the
              VM.
            properties:
              addresses:
                description: |-
                  addresses are the VM's IP addresses, sorted and without link-local ones,
                  and then its name as InternalDNS and Hostname.
                items:
                  description: MachineAddress contains information for the node's
                    address.
                  properties:
                    address:
                      description: address is the machine address.
                      maxLength: 256
                      minLength: 1
                      type: string
                    type:
                      description: type is the machine address type, one of Hostname,
                        ExternalIP, InternalIP, ExternalDNS or InternalDNS.
                      enum:
                      - Hostname
                      - ExternalIP
                      - InternalIP
                      - ExternalDNS
                      - InternalDNS
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions are Ready, PrismCentralAvailable and Paused. While Prism Central
                  cannot be asked, Ready keeps what was last seen of the VM.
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
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failureDomain:
                description: |-
                  failureDomain is the Machine's failure domain, once the VM has been seen on
                  that domain's Prism Element. It is unset if the VM moves to another.
                maxLength: 256
                minLength: 1
                type: string
              initialization:
                description: initialization tells Cluster API that the VM exists.
                properties:
                  provisioned:
                    description: provisioned becomes true once, and then stays true.
                    type: boolean
                type: object
              instanceState:
                description: 'instanceState is Prism''s state of the VM: PENDING,
                  COMPLETE or ERROR.'
                type: string
              instanceType:
                description: instanceType is the hypervisor, such as AHV.
                type: string
              powerState:
                description: powerState is the VM's power state, such as ON or OFF.
                type: string
              region:
                description: region is the name of Prism Central.
                type: string
              vmUUID:
                description: vmUUID is the VM's UUID.
                type: string
              zone:
                description: zone is the name of the Prism Element that runs the VM.
                type: string
              zoneUUID:
                description: zoneUUID is the UUID of that Prism Element.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
