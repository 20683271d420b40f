# A Cluster API MachineSet with no MachineDeployment, as OpenShift uses on other clouds.
# Scale it with: oc scale machineset.cluster.x-k8s.io lab-x7k2p-batch -n openshift-machine-api --replicas=2
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachineTemplate
metadata:
  name: lab-x7k2p-batch-v1
  namespace: openshift-machine-api
spec:
  template:
    spec:
      cluster: {type: name, name: element-a}
      subnet:
      - {type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}
      image: {type: name, name: lab-x7k2p-rhcos}
      vcpuSockets: 4
      vcpusPerSocket: 1
      memorySize: 16Gi
      systemDiskSize: 120Gi
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata:
  name: lab-x7k2p-batch
  namespace: openshift-machine-api
spec:
  clusterName: lab-x7k2p
  replicas: 1
  selector:
    matchLabels:
      cluster.x-k8s.io/set-name: lab-x7k2p-batch
  template:
    metadata:
      labels:
        cluster.x-k8s.io/set-name: lab-x7k2p-batch
    spec:
      clusterName: lab-x7k2p
      bootstrap:
        dataSecretName: worker-user-data
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: NutanixMachineTemplate
        name: lab-x7k2p-batch-v1
