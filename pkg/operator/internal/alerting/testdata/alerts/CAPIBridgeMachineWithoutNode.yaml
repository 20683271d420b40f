- name: a machine waits 20 minutes with the reason KubeletNotSeen
  series:
  - series: capibridge_machine_without_node_seconds{namespace="openshift-capibridge",name="worker-a",reason="KubeletNotSeen"}
    values: 0+60x20 stale
  quietAt: 16m
  firesAt: 17m
  clearsAt: 21m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: KubeletNotSeen}
  description: "Machine worker-a has not joined the cluster: its VM runs, but no kubelet is asking to join, so Ignition or the network has failed. Run: oc describe machines.cluster.x-k8s.io worker-a -n openshift-machine-api"
- name: a machine waits 20 minutes with the reason CertificateNotApproved
  series:
  - series: capibridge_machine_without_node_seconds{namespace="openshift-capibridge",name="worker-a",reason="CertificateNotApproved"}
    values: 0+60x20 stale
  quietAt: 16m
  firesAt: 17m
  clearsAt: 21m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: CertificateNotApproved}
  description: "Machine worker-a has not joined the cluster: its kubelet's certificate request is not approved. Run: oc describe machines.cluster.x-k8s.io worker-a -n openshift-machine-api"
- name: a machine waits 20 minutes with the reason NodeUninitialized
  series:
  - series: capibridge_machine_without_node_seconds{namespace="openshift-capibridge",name="worker-a",reason="NodeUninitialized"}
    values: 0+60x20 stale
  quietAt: 16m
  firesAt: 17m
  clearsAt: 21m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: NodeUninitialized}
  description: "Machine worker-a has not joined the cluster: the cloud controller has not initialized its Node, and may lack the Secret nutanix-credentials in openshift-cloud-controller-manager. Run: oc describe machines.cluster.x-k8s.io worker-a -n openshift-machine-api"
- name: a machine waits 20 minutes with the reason NodeNotLinked
  series:
  - series: capibridge_machine_without_node_seconds{namespace="openshift-capibridge",name="worker-a",reason="NodeNotLinked"}
    values: 0+60x20 stale
  quietAt: 16m
  firesAt: 17m
  clearsAt: 21m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: NodeNotLinked}
  description: "Machine worker-a has not joined the cluster: a Node has its name, but Cluster API has not linked the two. Run: oc describe machines.cluster.x-k8s.io worker-a -n openshift-machine-api"
- name: a machine has no VM, and the provider stops saying why
  series:
  - series: capibridge_machine_without_node_seconds{namespace="openshift-capibridge",name="worker-a",reason="VMNotReady"}
    values: 0+60x45 stale
  - series: capibridge_machines_stuck{namespace="openshift-capibridge",reason="InvalidSpec"}
    values: _x15 1x24 stale
  quietAt: 39m
  firesAt: 41m
  clearsAt: 46m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: VMNotReady}
  description: "Machine worker-a has not joined the cluster: it has no running VM with an address. Run: oc describe machines.cluster.x-k8s.io worker-a -n openshift-machine-api"
