# A pool definition, for 'oc capi generate -f' and 'oc capi install --pool'.
# What it leaves out comes from the cluster, or is the installer's default.
name: infra
replicas: 2
vcpuSockets: 8
memorySize: 32Gi
nodeLabels:
  node-role.kubernetes.io/infra: ""
  example.com/tier: platform
taints:
- {key: node-role.kubernetes.io/infra, effect: NoSchedule}
