- name: one handover takes 40 minutes, and another 25
  series:
  - series: capibridge_handover_age_seconds{namespace="openshift-capibridge",kind="MachineSet",name="worker-a"}
    values: 0+60x40 stale
  - series: capibridge_handover_age_seconds{namespace="openshift-capibridge",kind="MachineSet",name="worker-b"}
    values: _x10 0+60x25 stale
  quietAt: 31m
  firesAt: 32m
  clearsAt: 41m
  labels: {namespace: openshift-capibridge, kind: MachineSet, name: worker-a}
  description: "MachineSet worker-a is between the Machine API and Cluster API, and neither may be scaling it. Run: oc capi status worker-a"
