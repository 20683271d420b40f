# For the Agent-based or the Assisted Installer. Cluster API makes the workers:
#   oc capi install agent --image IMAGE --workers 3
apiVersion: v1
baseDomain: example.com
metadata:
  name: lab
controlPlane:
  name: master
  replicas: 3
compute:
- name: worker
  replicas: 0
  platform:
    nutanix:
      cpus: 4
      coresPerSocket: 2
      memoryMiB: 32768
      osDisk:
        diskSizeGiB: 200
      failureDomains: [rack-a, rack-b]
networking:
  machineNetwork:
  - cidr: 192.0.2.0/24
platform:
  nutanix:
    apiVIPs: [192.0.2.10]
    ingressVIPs: [192.0.2.11]
    prismCentral:
      endpoint: {address: prism.lab.example, port: 9440}
      username: openshift
      password: change-me
    prismElements:
    - uuid: 00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01
      endpoint: {address: element-a.lab.example, port: 9440}
    subnetUUIDs: [7d1f0c52-9a34-4be1-8c07-52e6a1b0c301]
    failureDomains:
    - name: rack-a
      prismElement: {uuid: 00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01}
      subnetUUIDs: [7d1f0c52-9a34-4be1-8c07-52e6a1b0c301]
    - name: rack-b
      prismElement: {uuid: 00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e02}
      subnetUUIDs: [7d1f0c52-9a34-4be1-8c07-52e6a1b0c302]
pullSecret: '{"auths":{}}'
