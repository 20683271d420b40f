- name: the operator's pod is down, and the provider's is not
  series:
  - series: kube_deployment_status_replicas_available{namespace="openshift-capibridge",deployment="capibridge-operator"}
    values: 1 0x15 1
  - series: kube_deployment_status_replicas_available{namespace="openshift-capibridge",deployment="capibridge-provider"}
    values: 1x17
  quietAt: 10m
  firesAt: 11m
  clearsAt: 17m
  description: &description "Migrated MachineSets do not scale, and new Nodes may not join. Run: oc get deployments,pods -n openshift-capibridge"

- name: OLM removes the operator's Deployment, and installs it again
  series:
  - series: kube_deployment_status_replicas_available{namespace="openshift-capibridge",deployment="capibridge-operator-olm"}
    values: 1 stale _x15 1
  quietAt: 10m
  firesAt: 11m
  clearsAt: 17m
  description: *description
