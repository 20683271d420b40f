# An OpenShift cluster's machines: one bootstrap, three control-plane, and a
# MachineDeployment of workers. docs/clusterctl.md lists the variables.
apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-credentials
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
data:
  credentials: "${NUTANIX_CREDENTIALS_B64}"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${CLUSTER_NAME}-trust
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
binaryData:
  ca.crt: ${NUTANIX_TRUST_BUNDLE_B64:=""}
---
apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-master-user-data
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
data:
  value: "${MASTER_IGNITION_B64}"
---
apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-worker-user-data
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
data:
  value: "${WORKER_IGNITION_B64}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixFailureDomain
metadata:
  name: ${CLUSTER_NAME}-default
spec:
  prismElementCluster:
    type: name
    name: "${NUTANIX_PRISM_ELEMENT_NAME}"
  subnets:
  - type: name
    name: "${NUTANIX_SUBNET_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint:
    host: "${CONTROL_PLANE_ENDPOINT_HOST}"
    port: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
  controlPlaneFailureDomains:
  - name: ${CLUSTER_NAME}-default
  prismCentral:
    address: "${NUTANIX_ENDPOINT}"
    port: ${NUTANIX_PORT:=9440}
    credentialRef:
      kind: Secret
      name: ${CLUSTER_NAME}-credentials
    additionalTrustBundle:
      kind: ConfigMap
      name: ${CLUSTER_NAME}-trust
  createIfMissing:
    ownershipCategory: true
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: NutanixCluster
    name: "${CLUSTER_NAME}"
---
# The bootstrap machine reads its Ignition from the ISO, not from the Secret.
# Delete it once the control plane is up.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: ${CLUSTER_NAME}-bootstrap
  labels:
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: "${CLUSTER_NAME}"
  failureDomain: ${CLUSTER_NAME}-default
  bootstrap:
    dataSecretName: ${CLUSTER_NAME}-master-user-data
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: NutanixMachine
    name: ${CLUSTER_NAME}-bootstrap
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachine
metadata:
  name: ${CLUSTER_NAME}-bootstrap
spec:
  vcpuSockets: ${NUTANIX_CONTROL_PLANE_VCPUS:=8}
  vcpusPerSocket: 1
  memorySize: ${NUTANIX_CONTROL_PLANE_MEMORY:=16Gi}
  systemDiskSize: ${NUTANIX_SYSTEM_DISK_SIZE:=120Gi}
  image:
    type: name
    name: "${NUTANIX_IMAGE_NAME}"
  bootstrapRef:
    kind: Image
    name: "${NUTANIX_BOOTSTRAP_ISO_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: ${CLUSTER_NAME}-master-0
  labels:
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: "${CLUSTER_NAME}"
  failureDomain: ${CLUSTER_NAME}-default
  bootstrap:
    dataSecretName: ${CLUSTER_NAME}-master-user-data
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: NutanixMachine
    name: ${CLUSTER_NAME}-master-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachine
metadata:
  name: ${CLUSTER_NAME}-master-0
spec:
  vcpuSockets: ${NUTANIX_CONTROL_PLANE_VCPUS:=8}
  vcpusPerSocket: 1
  memorySize: ${NUTANIX_CONTROL_PLANE_MEMORY:=16Gi}
  systemDiskSize: ${NUTANIX_SYSTEM_DISK_SIZE:=120Gi}
  image:
    type: name
    name: "${NUTANIX_IMAGE_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: ${CLUSTER_NAME}-master-1
  labels:
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: "${CLUSTER_NAME}"
  failureDomain: ${CLUSTER_NAME}-default
  bootstrap:
    dataSecretName: ${CLUSTER_NAME}-master-user-data
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: NutanixMachine
    name: ${CLUSTER_NAME}-master-1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachine
metadata:
  name: ${CLUSTER_NAME}-master-1
spec:
  vcpuSockets: ${NUTANIX_CONTROL_PLANE_VCPUS:=8}
  vcpusPerSocket: 1
  memorySize: ${NUTANIX_CONTROL_PLANE_MEMORY:=16Gi}
  systemDiskSize: ${NUTANIX_SYSTEM_DISK_SIZE:=120Gi}
  image:
    type: name
    name: "${NUTANIX_IMAGE_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: ${CLUSTER_NAME}-master-2
  labels:
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: "${CLUSTER_NAME}"
  failureDomain: ${CLUSTER_NAME}-default
  bootstrap:
    dataSecretName: ${CLUSTER_NAME}-master-user-data
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: NutanixMachine
    name: ${CLUSTER_NAME}-master-2
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachine
metadata:
  name: ${CLUSTER_NAME}-master-2
spec:
  vcpuSockets: ${NUTANIX_CONTROL_PLANE_VCPUS:=8}
  vcpusPerSocket: 1
  memorySize: ${NUTANIX_CONTROL_PLANE_MEMORY:=16Gi}
  systemDiskSize: ${NUTANIX_SYSTEM_DISK_SIZE:=120Gi}
  image:
    type: name
    name: "${NUTANIX_IMAGE_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  template:
    spec:
      vcpuSockets: ${NUTANIX_WORKER_VCPUS:=4}
      vcpusPerSocket: 1
      memorySize: ${NUTANIX_WORKER_MEMORY:=16Gi}
      systemDiskSize: ${NUTANIX_SYSTEM_DISK_SIZE:=120Gi}
      image:
        type: name
        name: "${NUTANIX_IMAGE_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-worker
  rollout:
    strategy:
      type: OnDelete
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-worker
    spec:
      clusterName: "${CLUSTER_NAME}"
      failureDomain: ${CLUSTER_NAME}-default
      bootstrap:
        dataSecretName: ${CLUSTER_NAME}-worker-user-data
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: NutanixMachineTemplate
        name: ${CLUSTER_NAME}-worker
