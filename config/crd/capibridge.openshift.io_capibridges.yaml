---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: capibridges.capibridge.openshift.io
spec:
  group: capibridge.openshift.io
  names:
    kind: CAPIBridge
    listKind: CAPIBridgeList
    plural: capibridges
    singular: capibridge
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.sets.machineAPI
      name: MachineAPI
      type: integer
    - jsonPath: .status.sets.migrating
      name: Migrating
      type: integer
    - jsonPath: .status.sets.clusterAPI
      name: ClusterAPI
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CAPIBridge is the operator's configuration and status. There is one, named
          cluster, which the operator creates if it is missing. It owns nothing, so
          deleting it only resets the configuration.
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
            default: {}
            description: spec configures the operator.
            properties:
              bootImage:
                description: bootImage is the RHCOS image of worker pools that name
                  none.
                properties:
                  url:
                    description: |-
                      url is where Prism downloads the image from when it is missing. It
                      defaults to the one in the cluster's coreos-bootimages ConfigMap; set it
                      on a disconnected cluster.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: url is an http or https URL
                      rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                type: object
              logLevel:
                default: Normal
                description: logLevel applies to the operator, Cluster API core and
                  the provider.
                enum:
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              managementState:
                default: Managed
                description: |-
                  managementState is Managed, Unmanaged or Removed. Removed is not carried
                  out while Cluster API controls a set or a machine.
                enum:
                - Managed
                - Unmanaged
                - Removed
                type: string
              pluralNames:
                default: ClusterAPI
                description: |-
                  pluralNames is the API that oc reaches by the bare names machines, machinesets and
                  machinehealthchecks: ClusterAPI or MachineAPI. MachineAPI runs a small aggregated
                  API server, and no namespace can finish being deleted while both its pods are down.
                enum:
                - ClusterAPI
                - MachineAPI
                type: string
              prism:
                default: {}
                description: prism says how to reach Prism Central.
                properties:
                  address:
                    description: |-
                      address is Prism Central's host name or IP address. Setting it on a
                      cluster whose platform is None turns capibridge on there.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: address is a host name or an IP address, with no scheme,
                        port or path
                      rule: self.matches('^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$')
                        || isIP(self)
                  api:
                    default: Auto
                    description: api chooses Prism's API. Auto uses v4 where it is
                      served, and v3 elsewhere.
                    enum:
                    - Auto
                    - v3
                    - v4
                    type: string
                  cluster:
                    description: cluster is the Prism Element of worker pools that
                      name neither an Element nor a failure domain.
                    properties:
                      name:
                        description: name is the resource name in the PC
                        type: string
                      type:
                        description: type is the identifier type to use for this resource.
                        enum:
                        - uuid
                        - name
                        type: string
                      uuid:
                        description: uuid is the UUID of the resource in the PC.
                        type: string
                    required:
                    - type
                    type: object
                  failureDomains:
                    description: |-
                      failureDomains add to Infrastructure's, and replace those of the same name.
                      While a migrated set uses one, the Infrastructure's entry holds.
                    items:
                      description: FailureDomain is a Prism Element with its subnets.
                      properties:
                        cluster:
                          description: cluster is the Prism Element.
                          properties:
                            name:
                              description: name is the resource name in the PC
                              type: string
                            type:
                              description: type is the identifier type to use for
                                this resource.
                              enum:
                              - uuid
                              - name
                              type: string
                            uuid:
                              description: uuid is the UUID of the resource in the
                                PC.
                              type: string
                          required:
                          - type
                          type: object
                        name:
                          description: name is what worker pools call this failure
                            domain.
                          maxLength: 64
                          minLength: 1
                          type: string
                        subnets:
                          description: subnets are the VMs' networks. The first is
                            the primary one.
                          items:
                            description: NutanixResourceIdentifier holds the identity
                              of a Nutanix PC resource (cluster, image, subnet, etc.)
                            properties:
                              name:
                                description: name is the resource name in the PC
                                type: string
                              type:
                                description: type is the identifier type to use for
                                  this resource.
                                enum:
                                - uuid
                                - name
                                type: string
                              uuid:
                                description: uuid is the UUID of the resource in the
                                  PC.
                                type: string
                            required:
                            - type
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - cluster
                      - name
                      - subnets
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  port:
                    description: port is Prism Central's port. Where address is set,
                      it defaults to 9440.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  subnets:
                    description: subnets are the networks of worker pools that name
                      neither subnets nor a failure domain.
                    items:
                      description: NutanixResourceIdentifier holds the identity of
                        a Nutanix PC resource (cluster, image, subnet, etc.)
                      properties:
                        name:
                          description: name is the resource name in the PC
                          type: string
                        type:
                          description: type is the identifier type to use for this
                            resource.
                          enum:
                          - uuid
                          - name
                          type: string
                        uuid:
                          description: uuid is the UUID of the resource in the PC.
                          type: string
                      required:
                      - type
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              workerPools:
                description: |-
                  workerPools each become MachineDeployments once, as soon as Prism's
                  settings and credentials exist. The MachineDeployments are then yours:
                  editing or removing a pool here no longer affects them.
                items:
                  description: |-
                    WorkerPool declares workers before the cluster's infrastructure name, or
                    Prism's settings, are known. Its VM settings have the names and forms of the
                    Machine API's providerSpec, and the installer's defaults.
                  properties:
                    bootType:
                      description: bootType is Legacy, UEFI or SecureBoot.
                      enum:
                      - Legacy
                      - UEFI
                      - SecureBoot
                      type: string
                    categories:
                      description: categories are added to the VMs. They must exist.
                      items:
                        description: NutanixCategory identifies a pair of prism category
                          key and value
                        properties:
                          key:
                            description: key is the prism category key name
                            maxLength: 64
                            minLength: 1
                            type: string
                          value:
                            description: value is the prism category value associated
                              with the key
                            maxLength: 64
                            minLength: 1
                            type: string
                        required:
                        - key
                        - value
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    cluster:
                      description: cluster is the Prism Element. It defaults to the
                        failure domain's, then to spec.prism.cluster.
                      properties:
                        name:
                          description: name is the resource name in the PC
                          type: string
                        type:
                          description: type is the identifier type to use for this
                            resource.
                          enum:
                          - uuid
                          - name
                          type: string
                        uuid:
                          description: uuid is the UUID of the resource in the PC.
                          type: string
                      required:
                      - type
                      type: object
                    dataDisks:
                      description: dataDisks are attached to each VM.
                      items:
                        description: NutanixDataDisk specifies the VM data disk configuration
                          parameters.
                        properties:
                          dataSource:
                            description: dataSource refers to a data source image
                              for the VM disk.
                            properties:
                              name:
                                description: name is the resource name in the PC
                                type: string
                              type:
                                description: type is the identifier type to use for
                                  this resource.
                                enum:
                                - uuid
                                - name
                                type: string
                              uuid:
                                description: uuid is the UUID of the resource in the
                                  PC.
                                type: string
                            required:
                            - type
                            type: object
                          deviceProperties:
                            description: deviceProperties are the properties of the
                              disk device.
                            properties:
                              adapterType:
                                description: |-
                                  adapterType is the adapter type of the disk address.
                                  If the deviceType is "Disk", the valid adapterType can be "SCSI", "IDE", "PCI", "SATA" or "SPAPR".
                                  If the deviceType is "CDRom", the valid adapterType can be "IDE" or "SATA".
                                enum:
                                - SCSI
                                - IDE
                                - PCI
                                - SATA
                                - SPAPR
                                type: string
                              deviceIndex:
                                default: 0
                                description: |-
                                  deviceIndex is the index of the disk address. The valid values are non-negative integers, with the default value 0.
                                  For a Machine VM, the deviceIndex for the disks with the same deviceType.adapterType combination should
                                  start from 0 and increase consecutively afterwards. Note that for each Machine VM, the Disk.SCSI.0
                                  and CDRom.IDE.0 are reserved to be used by the VM's system. So for dataDisks of Disk.SCSI and CDRom.IDE,
                                  the deviceIndex should start from 1.
                                format: int32
                                minimum: 0
                                type: integer
                              deviceType:
                                default: Disk
                                description: |-
                                  deviceType specifies the disk device type.
                                  The valid values are "Disk" and "CDRom", and the default is "Disk".
                                enum:
                                - Disk
                                - CDRom
                                type: string
                            required:
                            - adapterType
                            - deviceIndex
                            - deviceType
                            type: object
                          diskSize:
                            anyOf:
                            - type: integer
                            - type: string
                            description: |-
                              diskSize is size (in Quantity format) of the disk attached to the VM.
                              See https://pkg.go.dev/k8s.io/apimachinery/pkg/api/resource#Format for the Quantity format and example documentation.
                              The minimum diskSize is 1GB.
                            pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                            x-kubernetes-int-or-string: true
                          storageConfig:
                            description: storageConfig are the storage configuration
                              parameters of the VM disks.
                            properties:
                              diskMode:
                                default: Standard
                                description: |-
                                  diskMode specifies the disk mode.
                                  The valid values are Standard and Flash, and the default is Standard.
                                enum:
                                - Standard
                                - Flash
                                type: string
                              storageContainer:
                                description: storageContainer refers to the storage_container
                                  used by the VM disk.
                                properties:
                                  type:
                                    description: |-
                                      type is the identifier type to use for this resource.
                                      The valid value is "uuid".
                                    enum:
                                    - uuid
                                    type: string
                                  uuid:
                                    description: uuid is the UUID of the storage resource
                                      in the PC.
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-validations:
                                - message: uuid configuration is required when type
                                    is uuid, and forbidden otherwise
                                  rule: 'has(self.type) && self.type == ''uuid'' ?  has(self.uuid)
                                    : !has(self.uuid)'
                            type: object
                        required:
                        - diskSize
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    failureDomains:
                      description: failureDomains spreads the workers, with one MachineDeployment
                        for each.
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: set
                    gpus:
                      description: gpus are attached to each VM.
                      items:
                        description: NutanixGPU holds the identity of a Nutanix GPU
                          resource in the Prism Central
                        properties:
                          deviceID:
                            description: deviceID is the GPU device ID with the integer
                              value.
                            format: int32
                            type: integer
                          name:
                            description: name is the GPU device name
                            type: string
                          type:
                            description: |-
                              type is the identifier type of the GPU device.
                              Valid values are Name and DeviceID.
                            enum:
                            - Name
                            - DeviceID
                            type: string
                        required:
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: deviceID configuration is required when type is
                            DeviceID, and forbidden otherwise
                          rule: 'has(self.type) && self.type == ''DeviceID'' ?  has(self.deviceID)
                            : !has(self.deviceID)'
                        - message: name configuration is required when type is Name,
                            and forbidden otherwise
                          rule: 'has(self.type) && self.type == ''Name'' ?  has(self.name)
                            : !has(self.name)'
                      type: array
                      x-kubernetes-list-type: atomic
                    healthCheck:
                      description: healthCheck, even if empty, gives each MachineDeployment
                        a MachineHealthCheck, which replaces unhealthy machines.
                      properties:
                        enabled:
                          description: enabled, if false, asks for no health check.
                          type: boolean
                        maxUnhealthy:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            maxUnhealthy stops all replacement in a MachineDeployment while more of its machines than
                            this are unhealthy: a number, or a percentage, rounded down. It defaults to 1.
                          maxLength: 8
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number such as 1, with no quotes, or
                              a percentage from 0% to 100%
                            rule: 'type(self) == string ? self.matches(''^(100|[1-9]?[0-9])%$'')
                              : self >= 0'
                        unhealthyAfterSeconds:
                          description: unhealthyAfterSeconds is how long a Node may
                            be not Ready. It defaults to 300.
                          format: int32
                          minimum: 1
                          type: integer
                      type: object
                    image:
                      description: |-
                        image is an image that Prism has already. It defaults to the cluster's
                        RHCOS image, which is created when it is missing.
                      properties:
                        name:
                          description: name is the resource name in the PC
                          type: string
                        type:
                          description: type is the identifier type to use for this
                            resource.
                          enum:
                          - uuid
                          - name
                          type: string
                        uuid:
                          description: uuid is the UUID of the resource in the PC.
                          type: string
                      required:
                      - type
                      type: object
                    machineSet:
                      description: |-
                        machineSet, if true, puts a Machine API MachineSet in front of each MachineDeployment, for
                        oc scale machineset and the autoscaler. It needs platform Nutanix and the MachineAPI capability.
                      type: boolean
                    memorySize:
                      anyOf:
                      - type: integer
                      - type: string
                      description: memorySize defaults to 16Gi.
                      pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    name:
                      description: name is the pool's name, from which its MachineDeployments'
                        names are made.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeAnnotations:
                      additionalProperties:
                        type: string
                      description: nodeAnnotations are put on each Node.
                      type: object
                    nodeLabels:
                      additionalProperties:
                        type: string
                      description: nodeLabels are put on each Node.
                      type: object
                    project:
                      description: project is the Prism project of the VMs.
                      properties:
                        name:
                          description: name is the resource name in the PC
                          type: string
                        type:
                          description: type is the identifier type to use for this
                            resource.
                          enum:
                          - uuid
                          - name
                          type: string
                        uuid:
                          description: uuid is the UUID of the resource in the PC.
                          type: string
                      required:
                      - type
                      type: object
                    replicas:
                      description: replicas is the number of workers, over all failure
                        domains. It defaults to 3.
                      format: int32
                      minimum: 0
                      type: integer
                    strategy:
                      description: strategy says what becomes of the machines when
                        the pool's VM settings change.
                      properties:
                        maxSurge:
                          anyOf:
                          - type: integer
                          - type: string
                          description: 'maxSurge is how many machines a MachineDeployment
                            may have beyond its replicas: a number, or a percentage.
                            It defaults to 1.'
                          maxLength: 8
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number such as 1, with no quotes, or
                              a percentage from 0% to 100%
                            rule: 'type(self) == string ? self.matches(''^(100|[1-9]?[0-9])%$'')
                              : self >= 0'
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: 'maxUnavailable is how many of those replicas
                            may be out of service: a number, or a percentage. It defaults
                            to 0.'
                          maxLength: 8
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number such as 1, with no quotes, or
                              a percentage from 0% to 100%
                            rule: 'type(self) == string ? self.matches(''^(100|[1-9]?[0-9])%$'')
                              : self >= 0'
                        type:
                          description: |-
                            type is OnDelete, the default, under which a change reaches only later machines until
                            a rollout is asked for, or RollingUpdate, under which each change replaces the machines.
                          enum:
                          - OnDelete
                          - RollingUpdate
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: maxSurge and maxUnavailable need the type RollingUpdate
                        rule: '!has(self.maxSurge) && !has(self.maxUnavailable) ||
                          has(self.type) && self.type == ''RollingUpdate'''
                    subnets:
                      description: subnets default to the failure domain's, then to
                        spec.prism.subnets.
                      items:
                        description: NutanixResourceIdentifier holds the identity
                          of a Nutanix PC resource (cluster, image, subnet, etc.)
                        properties:
                          name:
                            description: name is the resource name in the PC
                            type: string
                          type:
                            description: type is the identifier type to use for this
                              resource.
                            enum:
                            - uuid
                            - name
                            type: string
                          uuid:
                            description: uuid is the UUID of the resource in the PC.
                            type: string
                        required:
                        - type
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    systemDiskSize:
                      anyOf:
                      - type: integer
                      - type: string
                      description: systemDiskSize defaults to 120Gi.
                      pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    taints:
                      description: taints are put on each Node.
                      items:
                        description: |-
                          The node this Taint is attached to has the "effect" on
                          any pod that does not tolerate the Taint.
                        properties:
                          effect:
                            description: |-
                              Required. The effect of the taint on pods
                              that do not tolerate the taint.
                              Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: Required. The taint key to be applied to
                              a node.
                            type: string
                          timeAdded:
                            description: TimeAdded represents the time at which the
                              taint was added.
                            format: date-time
                            type: string
                          value:
                            description: The taint value corresponding to the taint
                              key.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    userDataSecret:
                      description: userDataSecret names the Secret with the workers'
                        Ignition. It defaults to worker-user-data.
                      maxLength: 253
                      type: string
                    vcpuSockets:
                      description: vcpuSockets defaults to 4.
                      format: int32
                      minimum: 1
                      type: integer
                    vcpusPerSocket:
                      description: vcpusPerSocket defaults to 1.
                      format: int32
                      minimum: 1
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: status is what the operator last observed.
            properties:
              conditions:
                description: |-
                  conditions are Available, Progressing, Degraded and Upgradeable, as on
                  the ClusterOperator, and PrismConfigured, Conflicting and PluralNamesReachMachineAPI.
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
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              sets:
                description: sets counts Machine API MachineSets by the API that controls
                  them.
                properties:
                  clusterAPI:
                    description: clusterAPI counts the sets that Cluster API controls.
                    format: int32
                    type: integer
                  machineAPI:
                    description: machineAPI counts the sets that the Machine API controls.
                    format: int32
                    type: integer
                  migrating:
                    description: migrating counts the sets that are being handed over,
                      in either direction.
                    format: int32
                    type: integer
                required:
                - clusterAPI
                - machineAPI
                - migrating
                type: object
              version:
                description: version is the release that every component runs. During
                  an upgrade it is still the old one.
                type: string
              workerPools:
                description: workerPools says how far each of spec.workerPools has
                  come.
                items:
                  description: WorkerPoolStatus says how far a worker pool has come.
                  properties:
                    message:
                      description: message says what the pool is waiting for, or what
                        is wrong with it.
                      type: string
                    name:
                      description: name is the pool's name.
                      type: string
                    state:
                      description: state is Waiting, Invalid or Created.
                      enum:
                      - Waiting
                      - Invalid
                      - Created
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
        x-kubernetes-validations:
        - message: there is one CAPIBridge, named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
