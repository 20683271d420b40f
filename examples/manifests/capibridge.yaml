# The operator's configuration, with a worker pool. The pool becomes the
# MachineDeployment <infrastructure name>-edge once, and that is then yours to edit.
apiVersion: capibridge.openshift.io/v1alpha1
kind: CAPIBridge
metadata:
  name: cluster
spec:
  prism:
    cluster: {type: name, name: element-a}
    subnets:
    - {type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}
  workerPools:
  - name: edge
    replicas: 1
    memorySize: 8Gi
