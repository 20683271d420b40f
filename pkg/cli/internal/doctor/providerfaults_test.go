package doctor

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// losePrism has everything that reports on Prism Central say so, with one machine running and one being made.
func losePrism(reason string) func(*world) {
	return func(w *world) {
		const message = "the provider's own words"
		w.create(w.second, reason, message)
		for _, conditions := range w.accessConditions() {
			w.say(conditions, "PrismCentralAvailable", "False", reason, message)
		}
		w.failCheck("PrismAccess", message)
		if reason == "NotConfigured" || reason == "CredentialsMissing" {
			w.operatorSays("PrismConfigured", "False", reason, message)
		}
		degradedBy(reason, "Prism Central cannot be used: "+message)(w)
	}
}

func (w *world) accessConditions() []*[]metav1.Condition {
	return []*[]metav1.Condition{&w.prism.Status.Conditions, &w.vm.Status.Conditions, &w.second.vm.Status.Conditions}
}

func (w *world) failCheck(name, message string) {
	w.preflight.Status.Checks = []infrav1.NutanixPreflightCheck{{Name: name, Message: message, Fix: "Mend it."}}
}

func cannotCreate(reason, message string) func(*world) {
	return func(w *world) { w.create(w.machine, reason, message) }
}

// vmFails also takes the Node down, which is an effect.
func vmFails(reason, message string) func(*world) {
	return func(w *world) {
		w.say(&w.vm.Status.Conditions, "Ready", "False", reason, message)
		w.node.Status.Conditions[0].Status = "Unknown"
	}
}

func cannotDelete(reason, message string) func(*world) {
	return func(w *world) {
		w.scaleDown("WaitingForInfrastructureDeletion", "")
		w.beginDeleting(w.vm)
		w.say(&w.vm.Status.Conditions, "Ready", "False", reason, message)
	}
}

func events(reasons ...string) func(*world) {
	return func(w *world) {
		for _, reason := range reasons {
			w.addEvent(w.set, reason, "what happened")
		}
	}
}

func providerFaults() []fault {
	const (
		unusable, unset = "operator: The provider cannot use Prism Central", "operator: As under PrismConfigured"
		hidden          = "Prism Central does not show VM uuid-worker-a, but its Node worker-a is Ready; check that the account may still see the VM"
		noImage         = `spec.image: Prism Central has no image named "rhcos"`
		noSecret        = "the user-data Secret openshift-machine-api/worker-user-data does not exist"
	)
	return []fault{
		is("NotConfigured", losePrism("NotConfigured"), "provider: The address is unset", unset),
		is("CredentialsMissing", losePrism("CredentialsMissing"), "provider: The Secret is absent", unset, "operator: Create the Secret `nutanix-credentials`"),
		is("CredentialsRejected", losePrism("CredentialsRejected"), "provider: Prism refused the password", unusable),
		is("CredentialsRejected", func(w *world) {
			for _, m := range []*machine{w.machine, w.second} {
				m.vm.Spec.CredentialsSecret = &infrav1.LocalReference{Name: "own"}
				w.say(&m.vm.Status.Conditions, "PrismCentralAvailable", "False", "CredentialsRejected", "with the credentials in Secret own: reading "+m.vm.Name)
			}
			w.failCheck("PrismAccess", "rejected")
		}, "CredentialsRejected: Doctor"),
		is("PermissionDenied", losePrism("PermissionDenied"), "provider: The account may not make", unusable),
		is("VMHidden", func(w *world) {
			w.say(&w.vm.Status.Conditions, "PrismCentralAvailable", "False", "PermissionDenied", hidden)
		}, `provider: "does not show VM"`),
		is("CertificateNotTrusted", losePrism("CertificateNotTrusted"), "provider: authority is unknown", unusable),
		is("Unreachable", losePrism("Unreachable"), "provider: No usable answer", unusable),
		is("PrismCheckFailed", func(w *world) { w.failCheck("PrismAccess", "the credentials were rejected") }, "TemplateFailsChecks: Doctor"),

		is("WaitingForCluster", cannotCreate("WaitingForCluster", "the Machine's Cluster does not exist"), "provider: The owning Machine"),
		is("WaitingForCluster", cannotCreate("WaitingForCluster", "Machine worker-a has the VM, and has not been handed over"), `provider: "has not been handed over"`),
		is("WaitingForCluster", cannotCreate("WaitingForCluster", "NutanixCluster prod is managed by something else"), `provider: "managed by something else"`),
		is("WaitingForBootstrapData", func(w *world) {
			w.create(w.machine, "WaitingForBootstrapData", noSecret)
			w.failCheck("UserDataExists", noSecret)
		}, "provider: The user-data Secret is missing", "TemplateFailsChecks: Doctor"),
		is("InvalidSpec", func(w *world) {
			w.create(w.machine, "InvalidSpec", noImage)
			w.create(w.second, "InvalidSpec", noImage)
			w.failCheck("TemplateResolves", noImage)
			w.roll("Stalled", "ChecksFailed", noImage)
		}, "provider: A field is wrong"),
		is("InvalidSpec", func(w *world) { w.failCheck("TemplateResolves", noImage) }, "TemplateFailsChecks: Doctor"),
		is("InvalidSpec", cannotCreate("InvalidSpec", "spec.providerID: it is worker-b's, so the ID was removed"), `provider: "the ID was removed"`),
		is("VMExists", cannotCreate("VMExists", "VM worker-a may have been made for this machine"), "provider: cannot be proved"),
		is("Surplus", cannotCreate("Surplus", "its set has all that it asks for"), "provider: has all that it asks for"),
		is("CheckFailed", cannotDelete("CheckFailed", "nothing is done to the VM until the provider can read Nodes"), "provider: cannot read what it must check"),
		is("WaitingForImage", func(w *world) {
			w.age = 0
			w.create(w.machine, "WaitingForImage", `Prism Central failed to download the image "rhcos", and will try again`)
		}, "provider: Prism is downloading"),
		is("WaitingForGPU", cannotCreate("WaitingForGPU", "too few are free"), "provider: Too few GPUs"),
		is("VMCreating", cannotCreate("VMCreating", "Prism Central is creating the VM"), "provider: Prism's task is running"),
		is("VMCreateFailed", cannotCreate("VMCreateFailed", "Prism Central failed to power on the VM: no memory"), "provider: Prism failed to create", "MachineStuck: Doctor"),
		is("WaitingForAddress", cannotCreate("WaitingForAddress", "the VM is on, and has no IP address yet"), "provider: knows no IP address"),
		is("VMPoweredOff", vmFails("VMPoweredOff", "the VM is off"), "provider: Someone stopped the VM"),
		is("VMError", vmFails("VMError", "Prism Central reports an error on the VM"), "provider: in state `ERROR`"),
		is("VMNotFound", vmFails("VMNotFound", "it will not be recreated"), "provider: has denied for a minute"),

		is("VMDeleting", cannotDelete("VMDeleting", "Prism Central is deleting the VM"), "provider: The drain, a hook or"),
		is("VMDeleteFailed", cannotDelete("VMDeleteFailed", "Prism Central failed to delete the VM"), "provider: failed to detach"),
		is("DeletionBlocked", func(w *world) {
			w.beginDeleting(w.vm)
			w.say(&w.vm.Status.Conditions, "Ready", "False", "DeletionBlocked", "the VM is kept until its Node has been drained; delete Machine worker-a to do that")
		}, "provider: and its Machine was not"),
		is("DeletionBlocked", cannotDelete("DeletionBlocked", "Node worker-a has not been drained"), "provider: and was not drained"),
		is("DeletionBlocked", cannotDelete("DeletionBlocked", hidden), "provider: Prism does not show the VM"),
		is("DeletionBlocked", cannotDelete("DeletionBlocked", "the namespace is being deleted, so nobody asked for this VM to go"), "provider: One of Cluster API's CRDs"),
		is("DeletionBlocked", func(w *world) {
			cannotDelete("DeletionBlocked", "no Machine owns this NutanixMachine, so its Node may not have been drained")(w)
			w.remove(w.twin, w.capi)
		}, "provider: The Machine is gone"),

		is("", events("VMCreating", "VMCreated", "VMAdopted", "VMDeleting", "VMDeleted", "VMRecovered", "VMPoweredOff"),
			"provider: A step, with the task", "provider: `VMRecovered`", "provider: | Any other"),
		is("CheckFailed", func(w *world) {
			w.say(&w.prism.Status.Conditions, "VMsClaimed", "Unknown", "CheckFailed", "it is not known whether any VM is unclaimed: 503")
		}, "provider: cannot read what it must check"),
		is("note CheckFailed", func(w *world) {
			w.say(&w.prism.Status.Conditions, "VMsClaimed", "Unknown", "CheckFailed", "it is not known whether any VM is unclaimed: Prism Central cannot be used")
			w.age = 0
			w.say(&w.prism.Status.Conditions, "PrismCentralAvailable", "True", "Available", "")
		}, "provider: cannot read what it must check"),
		is("UnclaimedVMs", func(w *world) {
			w.say(&w.prism.Status.Conditions, "VMsClaimed", "False", "UnclaimedVMs", `no Machine or Node accounts for these VMs: "old" (uuid-old)`)
			w.addEvent(w.vm, "VMKept", "VM old (uuid-old) is not deleted, because another machine has it")
		}, "provider: On the NutanixCluster", "VMKept: Doctor", "UnclaimedVMs: Belongs to a restore", "UnclaimedVMs: Should be a worker",
			"UnclaimedVMs: Is not part of", "UnclaimedVMs: Is not needed"),
		is("VMKept", func(w *world) {
			old := w.addMachine("old")
			w.remove(old.twin, old.capi, old.vm)
			w.addEvent(old.vm, "VMKept", "VM old (uuid-old) is not deleted, because its Machine is paused")
		}, "provider: [left running]", "VMKept: Doctor"),
		is("note VMDiffers", events("VMDiffers"), "provider: An IDE device"),
		is("note ProviderIDIgnored", events("ProviderIDIgnored"), "provider: which adopts nothing"),
	}
}
