package packaging

import "github.com/capibridge/capibridge/api/names"

// How an installation is recognised, by the operator that makes it and by the CLI that checks and removes it.
const (
	// ManagedByLabel, with the value ManagedBy, is on everything that the operator installs.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// ManagedBy is the value of ManagedByLabel.
	ManagedBy = "capibridge-operator"
	// NameLabel selects a workload's pods.
	NameLabel = "app.kubernetes.io/name"

	// PayloadAnnotation is on each object that comes with OpenShift's release payload.
	PayloadAnnotation = "include.release.openshift.io/self-managed-high-availability"
	// OLMPackage is the operator's name in a catalog.
	OLMPackage = "capibridge"
	// OLMDeployment is the operator's Deployment when OLM installs it. It differs
	// from the payload's, so that the two never fight over one object.
	OLMDeployment = names.OperatorServiceAccount + "-olm"

	// Repository has the source and the manual.
	Repository = "https://github.com/capibridge/capibridge"
)
