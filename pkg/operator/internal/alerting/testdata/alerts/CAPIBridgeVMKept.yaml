- name: a VM is kept by a provider that has run for over a day
  series:
  - series: capibridge_vms_kept_total{namespace="openshift-capibridge",pod="first"}
    values: 0x1500 1x1500
  quietAt: 25h1m
  firesAt: 25h2m
  clearsAt: 49h2m
  labels: &labels {namespace: openshift-capibridge}
  description: &description "Deleting it was not safe, and nothing may be managing it now. Run: oc get events -n openshift-machine-api --field-selector reason=VMKept"

- name: a VM is kept before the provider's first scrape
  series:
  - series: capibridge_vms_kept_total{namespace="openshift-capibridge",pod="first"}
    values: _x5 1x1500
  quietAt: 5m
  firesAt: 6m
  clearsAt: 24h6m
  labels: *labels
  description: *description

- name: the alert outlasts the pod that kept the VM
  series:
  - series: capibridge_vms_kept_total{namespace="openshift-capibridge",pod="first"}
    values: 0x5 1x5 stale
  - series: capibridge_vms_kept_total{namespace="openshift-capibridge",pod="second"}
    values: _x12 0x1500
  quietAt: 6m
  firesAt: 23h
  clearsAt: 24h7m
  labels: *labels
  description: *description
