package process

import (
	"os/exec"
	"sync"
)

// podScript gives the program after it the file from which a pod learns its
// namespace, $0. The mount is private to that program, so it needs no root.
const podScript = `mount -t tmpfs tmpfs /var/run && dir=/var/run/secrets/kubernetes.io/serviceaccount &&
mkdir -p $dir && printf %s "$0" > $dir/namespace && exec "$@"`

// CanFakePod says whether Spec.PodNamespace works here. It needs unprivileged
// user namespaces, which some systems and most containers turn off.
var CanFakePod = sync.OnceValue(func() bool {
	cmd := inPod("probe", "true")
	return cmd.SysProcAttr != nil && StartCommand(cmd) == nil && cmd.Wait() == nil
})

func inPod(namespace, path string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", podScript, namespace, path}, args...)...)
	cmd.SysProcAttr = privateMounts()
	return cmd
}
