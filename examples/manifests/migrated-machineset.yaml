# A Machine API MachineSet that asks for Cluster API, as you would keep it in Git.
# OpenShift's autoscaler can scale it. Change the annotation to MachineAPI to roll back.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: lab-x7k2p-app
  namespace: openshift-machine-api
  annotations:
    capibridge.openshift.io/authoritative-api: ClusterAPI
  labels:
    machine.openshift.io/cluster-api-cluster: lab-x7k2p
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: lab-x7k2p
      machine.openshift.io/cluster-api-machineset: lab-x7k2p-app
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: lab-x7k2p
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: lab-x7k2p-app
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1
          kind: NutanixMachineProviderConfig
          cluster: {type: name, name: element-a}
          subnets:
          - {type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}
          image: {type: name, name: lab-x7k2p-rhcos}
          vcpuSockets: 4
          vcpusPerSocket: 1
          memorySize: 16Gi
          systemDiskSize: 120Gi
