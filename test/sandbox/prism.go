package sandbox

import (
	"context"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

func (s *Sandbox) startPrism(context.Context) (err error) {
	if other := s.options.SharePrismWith; other != nil {
		s.Prism, s.PrismServer = other.Prism, other.PrismServer
		return nil
	}
	s.Prism = prismsim.New(prismsim.Options{
		Release: s.options.PrismRelease, Size: s.options.PrismSize,
		Profile: s.options.PrismProfile, API: s.options.PrismAPI, RateLimit: s.options.PrismRateLimit,
	})
	if s.PrismServer, err = s.Prism.Listen("127.0.0.1:0"); err != nil {
		return err
	}
	s.onClose(func() { s.PrismServer.Close() })
	s.Prism.AddCluster(prismsim.Cluster{UUID: DefaultElementUUID, Name: DefaultElementName})
	s.Prism.AddSubnet(prismsim.Subnet{UUID: DefaultSubnetUUID, Name: DefaultSubnetName, ClusterUUID: DefaultElementUUID})
	return nil
}

// bootGuests starts and stops guests as their VMs do.
func (s *Sandbox) bootGuests(ctx context.Context) {
	for event := range s.Prism.Watch(ctx) {
		switch vm := event.VM; event.Type {
		case prismsim.VMAddressed:
			s.guests.Boot(ctx, guest.VM{UUID: vm.FirstUUID, Name: vm.Name, Addresses: vm.Addresses, UserData: vm.UserData})
		case prismsim.VMPoweredOff, prismsim.VMDeleted:
			s.guests.PowerOff(ctx, vm.FirstUUID)
		}
	}
}
