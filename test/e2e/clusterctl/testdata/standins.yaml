# A ClusterClass needs a control-plane provider and a bootstrap provider. These kinds stand in for
# both with no controller: their schemas' defaults say that the control plane is up, and name the user data.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: standincontrolplanetemplates.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1}
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StandinControlPlaneTemplate, plural: standincontrolplanetemplates}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: standincontrolplanes.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1}
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StandinControlPlane, plural: standincontrolplanes}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            default: {version: v1.34.0, externalManagedControlPlane: true, initialization: {controlPlaneInitialized: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: standinconfigtemplates.bootstrap.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1}
spec:
  group: bootstrap.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StandinConfigTemplate, plural: standinconfigtemplates}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: standinconfigs.bootstrap.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1}
spec:
  group: bootstrap.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StandinConfig, plural: standinconfigs}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            default: {dataSecretName: user-data, initialization: {dataSecretCreated: true}}
