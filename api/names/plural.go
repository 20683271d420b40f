package names

// What makes plural names reach the Machine API, when the CAPIBridge asks for that.
const (
	// PluralNamesServer names a Deployment in OperatorNamespace, with its Service and its account.
	PluralNamesServer = "capibridge-plural-names"
	// PluralNamesGroup is the Machine API's, and PluralNamesVersion a version of it that has no kinds.
	PluralNamesGroup, PluralNamesVersion = "machine.openshift.io", "v1capibridge"
	// PluralNamesAPIService is served by that Deployment. It must be deleted first:
	// while it has no server, no namespace can finish being deleted.
	PluralNamesAPIService = PluralNamesVersion + "." + PluralNamesGroup
)
