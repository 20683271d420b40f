package prismsim

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestStandardProfileTimings(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	created := f.create("a")
	uuid := created.text("metadata.uuid")
	listed := func() int { return f.do("POST", v3API+"vms/list", "{}").count("entities") }

	f.advance(3*time.Second - 1)
	g.Expect(f.v3Task(created).text("status")).To(Equal("RUNNING"))
	g.Expect(f.get(v3API + "vms/" + uuid).text("status.state")).To(Equal("PENDING"))
	g.Expect(listed()).To(BeZero())
	g.Expect(f.do("DELETE", v3API+"vms/"+uuid, "").status).To(Equal(409))
	f.advance(1)
	g.Expect(f.v3Task(created).text("status")).To(Equal("SUCCEEDED"))
	g.Expect(listed()).To(Equal(1))
	g.Expect(f.VMs()[0].Addresses).To(BeEmpty())
	f.advance(time.Second)
	g.Expect(f.VMs()[0].Addresses).To(HaveLen(1))

	g.Expect(f.do("DELETE", v3API+"vms/"+uuid, "").status).To(Equal(202))
	g.Expect(f.VMs()).To(ConsistOf(HaveField("State", "DELETE_PENDING")))
	f.advance(time.Second)
	g.Expect(f.VMs()).To(BeEmpty())
	g.Expect(f.Idle()).To(BeTrue())
}

func TestV3RefusesBadVMs(t *testing.T) {
	disk := func(fields string) string { return `,"disk_list":[{"disk_size_mib":1024,` + fields + `}]` }
	at := func(kind, adapter string) string {
		return fmt.Sprintf(`"device_properties":{"device_type":%q,"disk_address":{"adapter_type":%q,"device_index":0}}`, kind, adapter)
	}
	for want, body := range map[string]string{
		"unknown field":        v3Body("a", "", `,"memory":1`),
		"spec.name":            v3Body("", "", ""),
		"num_sockets":          v3Body("a", "", `,"num_sockets":0`),
		"power_state":          v3Body("a", "", `,"power_state":"on"`),
		"Q35":                  v3Body("a", "", `,"boot_config":{"boot_type":"SECURE_BOOT"}`),
		"no IDE":               v3Body("a", "", `,"machine_type":"Q35"`+disk(at("CDROM", "IDE"))),
		"CD-ROM":               v3Body("a", "", disk(at("CDROM", "SCSI"))),
		"flash_mode":           v3Body("a", "", disk(`"storage_config":{"flash_mode":"ON"}`)),
		"used twice":           v3Body("a", "", disk(at("DISK", "SCSI")+`},{"disk_size_mib":1,`+at("DISK", "SCSI"))),
		"The image":            v3Body("a", "", disk(`"data_source_reference":{"kind":"image","uuid":"`+pe1+`"}`)),
		"The subnet":           v3Body("a", "", `,"nic_list":[{"subnet_reference":{"kind":"subnet","uuid":"`+net2+`"}}]`),
		"not base64":           v3Body("a", "", `,"guest_customization":{"cloud_init":{"user_data":"{}"}}`),
		"128000":               v3Body("a", "", `,"guest_customization":{"cloud_init":{"user_data":"`+strings.Repeat("A", 128004)+`"}}`),
		"The category":         v3Body("a", `,"categories":{"AppType":"Other"}`, ""),
		"The project":          v3Body("a", `,"project_reference":{"kind":"project","uuid":"`+pe1+`"}`, ""),
		"idempotence identifi": v3Body("a", `,"uuid":"`+pe1+`"`, ""),
	} {
		g, f := NewWithT(t), newFixture(t)
		got := f.do("POST", v3API+"vms", body)
		g.Expect(got.status).To(Equal(422), want)
		g.Expect(got.raw).To(ContainSubstring(want))
		g.Expect(f.VMs()).To(BeEmpty())
	}
}

func TestAnIdentifierMakesOneVM(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	ids := f.do("POST", v3API+"idempotence_identifiers", `{"count":2,"valid_duration_in_minutes":1}`)
	create := func(i string) result {
		return f.do("POST", v3API+"vms", v3Body("a", `,"uuid":"`+ids.text("uuid_list."+i)+`"`, ""))
	}
	first := create("0")
	g.Expect(first.text("metadata.uuid")).To(Equal(ids.text("uuid_list.0")))
	g.Expect(create("0").raw).To(Equal(first.raw))
	f.Configure(func(o *Options) { o.RefuseReplays = true })
	g.Expect(create("0").status).To(Equal(409))
	f.advance(2 * time.Minute)
	g.Expect(create("1").status).To(Equal(422), "it has expired")
	g.Expect(f.VMs()).To(HaveLen(1))
}

func TestFIQL(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	for _, name := range []string{"worker-1", "worker-10", "a.b", "axb"} {
		f.AddVM(VM{Name: name})
	}
	matches := func(filter string) int {
		return f.do("POST", v3API+"vms/list", fmt.Sprintf(`{"filter":%q}`, filter)).count("entities")
	}
	for filter, want := range map[string]int{
		"vm_name==worker-1": 1, "vm_name==a.b": 2, `vm_name==a\.b`: 1, "vm_name==axb|worker-1": 2,
		"vm_name==axb,vm_name==worker-1": 2, "vm_name==worker.*;vm_name!=worker-1": 1,
	} {
		g.Expect(matches(filter)).To(Equal(want), filter)
	}
	g.Expect(f.do("POST", v3API+"vms/list", `{"filter":"name==a"}`).status).To(Equal(422))
	f.Configure(func(o *Options) { o.LooseFilters = true })
	g.Expect(matches("vm_name==worker-1")).To(Equal(2))
}

func TestSessionsAndLogins(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	me := func(headers ...string) int {
		return f.do("GET", v3API+"users/me", "", append([]string{"Authorization", ""}, headers...)...).status
	}
	login := func() string {
		cookie, _, _ := strings.Cut(f.get(v3API+"users/me").header.Get("Set-Cookie"), ";")
		return cookie
	}
	cookie := login()
	g.Expect(me("Cookie", cookie)).To(Equal(200))
	f.advance(15 * time.Minute)
	g.Expect(me("Cookie", cookie)).To(Equal(401))
	cookie = login()
	f.Inject(Fault{ExpireSession: true})
	g.Expect(me("Cookie", cookie)).To(Equal(401))
	g.Expect([]int{f.Logins(), f.FailedLogins()}).To(Equal([]int{2, 0}))

	f.AddAPIKey("key")
	g.Expect(me("X-ntnx-api-key", "key")).To(Equal(200))
	f.RevokeAPIKey("key")
	g.Expect(me("X-ntnx-api-key", "key")).To(Equal(401))

	f.Configure(func(o *Options) { o.LockoutAfter = 2 })
	for range 2 {
		g.Expect(me("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(Username+":old")))).To(Equal(401))
	}
	g.Expect(f.FailedLogins()).To(Equal(3))
	g.Expect(login()).To(BeEmpty(), "the account is locked")
	f.advance(15 * time.Minute)
	g.Expect(login()).NotTo(BeEmpty())
}

func TestRateLimit(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	f.Configure(func(o *Options) { o.RateLimit = 4 })
	admitted := func() (n int) {
		for f.get(v3API+"users/me").status == 200 {
			n++
		}
		return n
	}
	g.Expect(admitted()).To(Equal(4))
	refused := f.create("a")
	g.Expect(refused.status).To(Equal(429))
	g.Expect(refused.header.Get("Retry-After")).To(Equal("1"))
	g.Expect(f.VMs()).To(BeEmpty())
	f.advance(time.Second / 2)
	g.Expect(admitted()).To(Equal(2))
}

func TestLogTellsWritesFromLists(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	f.do("POST", v3API+"vms/list", "{}")
	f.get(v3API + "nothing")
	g.Expect(f.Writes()).To(BeEmpty())
	f.do("POST", v3API+"vms/"+pe1+"/reset", "{}")
	g.Expect(f.Writes()).To(ConsistOf(And(HaveField("Op", Unknown), HaveField("Client", "test"), HaveField("Status", 404))))
	g.Expect(f.RequestsSince(1)).To(HaveLen(2))
}
