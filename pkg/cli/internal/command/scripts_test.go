package command

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

const done = "Done/AsExpected"

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

func TestEachSetGetsAResultAndAReason(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		c.addSet(name)
	}
	noImage := bridgev1.Check{Name: "Image", Result: bridgev1.CheckFailed, Message: "no image"}
	c.setCheck("b", noImage)
	c.expectDryAndRealRun("migrate d", exitDone, done, "d="+done)
	c.expectDryAndRealRun("migrate a typo", exitFailed, "Refused/NotFound", "a=NotStarted/EarlierFailure", "typo=Refused/NotFound")
	report := c.expectDryAndRealRun("migrate --all", exitPartial, "Partial/Blocked", "a="+done, "b=Refused/Blocked", "c=NotStarted/EarlierFailure", "d=Unchanged/AlreadyDone")
	c.Expect(report.Items[1]).To(And(HaveField("Kind", "MachineSet"), HaveField("Checks", ConsistOf(noImage)), HaveField("Message", ContainSubstring("no image"))))
	c.expectDryAndRealRun("migrate --all --keep-going", exitPartial, "Partial/Blocked", "a=Unchanged/AlreadyDone", "b=Refused/Blocked", "c="+done, "d=Unchanged/AlreadyDone")
	c.expectDryAndRealRun("migrate a b --keep-going", exitFailed, "Refused/Blocked", "a=Unchanged/AlreadyDone", "b=Refused/Blocked")
	c.expectDryAndRealRun("rollback a --wait=false", exitDone, done, "a=Requested/NotWaitedFor")
	c.expectDryAndRealRun("rollback -l no=such", exitFailed, "Refused/NotFound")
	c.scaleToZero(operatorName)
	c.expectDryAndRealRun("rollback c", exitFailed, "Refused/OperatorNotRunning")
}

func TestATimeoutSaysWhatBecameOfTheRequest(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"ignored", "pending", "slow"} {
		c.addSet(name)
	}
	c.setCheck("pending", bridgev1.Check{Name: "Prism", Result: bridgev1.CheckPending})
	c.holdIn["ignored"], c.holdIn["slow"] = bridgev1.PhaseMachineAPI, bridgev1.PhaseFencing
	c.expectDryAndRealRun("migrate pending --timeout 1ns", exitTimedOut, "TimedOut/ChecksPending", "pending=TimedOut/ChecksPending")
	c.expectRun("migrate --all --keep-going --timeout 1ns", exitTimedOut, "TimedOut/Withdrawn",
		"ignored=TimedOut/Withdrawn", "pending=TimedOut/ChecksPending", "slow=TimedOut/InProgress")
}

func TestAReplacedMachineIsNeverOnlyPartialSuccess(t *testing.T) {
	c := newCluster(t)
	c.addSet("a")
	c.addSet("b")
	c.onPhase = func(name string, phase bridgev1.Phase) {
		if name == "b" && phase == bridgev1.PhaseReleasing {
			c.remove(get[corev1.Node](c, "b-1"))
		}
	}
	report := c.expectRun("migrate --all", exitFailed, "Failed/MachineReplaced", "a="+done, "b=Failed/MachineReplaced")
	c.Expect(report.Items[1].Changes).To(ConsistOf("b-1: Node b-1 was deleted or recreated"))
}

func TestADryRunAsksTheAPIServerUnlessToldNotTo(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.patchError = func(client.Object) error { return errForbidden }
	for _, flag := range []string{"--dry-run", "--dry-run=server", "--dry-run=true", "--dry-run=none"} {
		c.expectRun("migrate worker "+flag, exitFailed, "Refused/Denied", "worker=Refused/Denied")
	}
	c.expectRun("migrate worker --dry-run=client", exitDone, done, "worker="+done)
	c.patchError = nil
	c.expectRun("migrate worker --dry-run=server", exitDone, done, "worker="+done)
	c.Expect(get[mapiv1beta1.MachineSet](c, "worker").Annotations).NotTo(HaveKey(names.AuthoritativeAPIAnnotation))
	c.Expect(c.expectRun("migrate worker --dry-run=false", exitDone, done, "worker="+done).DryRun).To(BeFalse())
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseClusterAPI))
}

func TestARollbackSaysFirstThatGitWillUndoIt(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	edit(c, "worker", func(set *mapiv1beta1.MachineSet) { set.Labels["kustomize.toolkit.fluxcd.io/name"] = "machines" })
	const warning = "Flux (Kustomization machines) seems to set " + names.AuthoritativeAPIAnnotation + " to ClusterAPI, so a sync will undo this rollback"
	c.Expect(c.expectRun("rollback worker --dry-run", exitDone, done, "worker="+done).Items[0].Warnings).To(ConsistOf(HavePrefix(warning)))
	c.Expect(c.run("rollback", "worker").err).To(HavePrefix("warning: machineset/worker: " + warning))
}

func TestEveryOutcomeAndReasonIsInTheManual(t *testing.T) {
	g, manual, found := NewWithT(t), read(t, "../../../../docs/cli.md"), 0
	sources, err := filepath.Glob("../fleet/*.go")
	g.Expect(err).NotTo(HaveOccurred())
	for _, source := range append(sources, "outcome.go") {
		file, err := parser.ParseFile(token.NewFileSet(), source, nil, 0)
		g.Expect(err).NotTo(HaveOccurred())
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 || !strings.HasPrefix(spec.Names[0].Name, "reason") && !strings.HasPrefix(spec.Names[0].Name, "outcome") {
				continue
			}
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
				code, err := strconv.Unquote(literal.Value)
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(strings.Contains(manual, "`"+code+"`")).To(BeTrue(), code)
				found++
			}
		}
	}
	g.Expect(found).To(BeNumerically(">", 30))
}
