- name: an image is missing for a quarter of an hour
  series:
  - series: capibridge_template_check_failed{namespace="openshift-capibridge",name="worker-a",check="TemplateResolves"}
    values: 1x15 stale
  quietAt: 9m
  firesAt: 10m
  clearsAt: 16m
  labels: {namespace: openshift-capibridge, name: worker-a, check: TemplateResolves}
  description: "The template of worker-a fails the check TemplateResolves. Its machines run on. Run: oc capi status worker-a"
