package components

import "github.com/capibridge/capibridge/api/names"

func provider(s Settings) Workload {
	return operand(s, Workload{
		Name: names.ProviderServiceAccount,
		Args: []string{
			"--prism-endpoint-secret=" + names.PrismEndpointSecret,
			"--default-prism-secret=" + names.MachineNamespace + "/" + names.DefaultCredentialsSecret,
		},
		// Prism Central, a proxy and the name servers can be on any port.
		AnyEgress: true,
	})
}
