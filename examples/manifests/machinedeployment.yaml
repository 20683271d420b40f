# Workers on Cluster API alone. Replace lab-x7k2p with your infrastructure name,
# and the Element and subnet with yours; 'oc capi generate' does that for you.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixMachineTemplate
metadata:
  # A template cannot be edited. To change the VMs, copy it under a new name.
  name: lab-x7k2p-web-v1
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
kind: MachineDeployment
metadata:
  name: lab-x7k2p-web
  namespace: openshift-machine-api
spec:
  clusterName: lab-x7k2p
  replicas: 1
  rollout:
    strategy:
      # RollingUpdate would replace the machines whenever the template changes.
      type: OnDelete
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: lab-x7k2p-web
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: lab-x7k2p-web
        # Cluster API passes role labels to the Node.
        node-role.kubernetes.io/web: ""
      annotations:
        # capibridge passes any others.
        capibridge.openshift.io/node-labels: '{"example.com/tier": "web"}'
    spec:
      clusterName: lab-x7k2p
      bootstrap:
        dataSecretName: worker-user-data
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: NutanixMachineTemplate
        name: lab-x7k2p-web-v1
      taints:
      - {key: example.com/tier, value: web, effect: NoSchedule, propagation: Always}
