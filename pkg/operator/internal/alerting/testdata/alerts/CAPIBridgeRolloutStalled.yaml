- name: a replacement never joins, and the rollout is undone
  series:
  - series: capibridge_rollout_stalled{namespace="openshift-capibridge",name="worker-a",reason="ReplacementNotReady"}
    values: 1x5 stale
  quietAt: 1m
  firesAt: 2m
  clearsAt: 6m
  labels: {namespace: openshift-capibridge, name: worker-a, reason: ReplacementNotReady}
  description: "The rollout of worker-a has stopped, with the reason ReplacementNotReady. Run: oc capi rollout status worker-a"
