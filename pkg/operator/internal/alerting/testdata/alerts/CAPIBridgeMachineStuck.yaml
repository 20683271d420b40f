- name: two machines are stuck until their spec is corrected
  series:
  - series: capibridge_machines_stuck{namespace="openshift-capibridge",reason="InvalidSpec"}
    values: _ 2x10 stale
  quietAt: 5m
  firesAt: 6m
  clearsAt: 12m
  labels: {namespace: openshift-capibridge, reason: InvalidSpec}
  description: "2 machines are held up, with the reason InvalidSpec. Run: oc get nutanixmachines -n openshift-machine-api"
