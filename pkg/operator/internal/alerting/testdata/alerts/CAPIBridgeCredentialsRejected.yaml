- name: the password is wrong for 10 minutes
  series:
  - series: capibridge_prism_credentials_rejected{namespace="openshift-capibridge"}
    values: 0 4x10 0
  quietAt: 5m
  firesAt: 6m
  clearsAt: 12m
  labels: {namespace: openshift-capibridge}
  description: "No VM can be created or deleted with them. Correct the Secret, by default nutanix-credentials in openshift-machine-api."
