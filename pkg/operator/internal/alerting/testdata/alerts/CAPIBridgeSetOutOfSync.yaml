- name: a migrated set differs for 20 minutes, and one that is not migrated never converts
  series:
  - series: capibridge_set_synchronized{namespace="openshift-capibridge",kind="MachineSet",name="worker-a",authority="ClusterAPI"}
    values: 1 0x20 1
  - series: capibridge_set_synchronized{namespace="openshift-capibridge",kind="MachineSet",name="worker-b",authority="MachineAPI"}
    values: 0x22
  quietAt: 15m
  firesAt: 16m
  clearsAt: 22m
  labels: {namespace: openshift-capibridge, kind: MachineSet, name: worker-a}
  description: "Changes to MachineSet worker-a are not reaching Cluster API. Run: oc capi status worker-a"
