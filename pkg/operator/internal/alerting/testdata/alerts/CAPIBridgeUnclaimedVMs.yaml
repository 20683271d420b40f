- name: three VMs are unclaimed for 20 minutes
  series:
  - series: capibridge_unclaimed_vms{namespace="openshift-capibridge",nutanixcluster="demo"}
    values: 0 3x20 0
  quietAt: 15m
  firesAt: 16m
  clearsAt: 22m
  labels: {namespace: openshift-capibridge}
  description: "3 VMs have the cluster's category, and nothing will repair or delete them. Run: oc describe nutanixclusters -n openshift-machine-api"
