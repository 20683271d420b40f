package runner

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/capibridge/capibridge/test/sandbox/loopback"
)

var (
	// listenFlag matches a flag whose value is an address to listen on.
	listenFlag = regexp.MustCompile(`^(--[\w-]+=)(?:0\.0\.0\.0|\[::\]|127\.0\.0\.1|localhost)?:(\d+)$`)
	// portFlag matches a flag whose value is a bare port.
	portFlag = regexp.MustCompile(`^(--[\w-]*port=)(\d+)$`)
	variable = regexp.MustCompile(`\$\((\w+)\)`)
	keyed    = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)
)

// commandLine returns a container's arguments and environment, rewritten for this machine.
func (r *Runner) commandLine(ctx context.Context, p *pod, c *corev1.Container) (args, env []string, err error) {
	env = []string{"KUBECONFIG=" + p.kubeconfig(), "HOME=" + p.dir, "TMPDIR=" + p.dir, "HOSTNAME=" + p.object.Name}
	values := map[string]string{}
	expand := func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(reference string) string {
			if value, ok := values[reference[2:len(reference)-1]]; ok {
				return value
			}
			return reference
		})
	}
	for _, v := range c.Env {
		value := expand(v.Value)
		if v.ValueFrom != nil {
			if value, err = r.valueFrom(ctx, p.object, v.ValueFrom); err != nil {
				return nil, nil, fmt.Errorf("env %s: %w", v.Name, err)
			}
		}
		values[v.Name] = value
		env = append(env, v.Name+"="+p.movePath(c, value))
	}
	for _, arg := range slices.Concat(c.Command[1:], c.Args) {
		arg = p.movePort(expand(arg))
		if flag, value, ok := strings.Cut(arg, "="); ok {
			args = append(args, flag+"="+p.movePath(c, value))
		} else {
			args = append(args, p.movePath(c, arg))
		}
	}
	return args, env, nil
}

func (p *pod) movePort(arg string) string {
	for pattern, format := range map[*regexp.Regexp]func(int) string{listenFlag: loopback.Address, portFlag: strconv.Itoa} {
		if match := pattern.FindStringSubmatch(arg); match != nil {
			declared, _ := strconv.ParseInt(match[2], 10, 32)
			if port, ok := p.ports[int32(declared)]; ok {
				return match[1] + format(port)
			}
		}
	}
	return arg
}

// movePath points a path that is under a mount at the volume's directory. The deepest mount wins.
func (p *pod) movePath(c *corev1.Container, value string) string {
	moved, depth := value, 0
	for _, mount := range c.VolumeMounts {
		prefix := strings.TrimSuffix(mount.MountPath, "/")
		if rest, ok := strings.CutPrefix(value, prefix); ok && (rest == "" || rest[0] == '/') && len(prefix) > depth {
			moved, depth = filepath.Join(p.volumeDir(mount.Name), mount.SubPath, rest), len(prefix)
		}
	}
	return moved
}

func (r *Runner) valueFrom(ctx context.Context, pod *corev1.Pod, source *corev1.EnvVarSource) (string, error) {
	var (
		data files
		err  error
	)
	switch {
	case source.FieldRef != nil:
		return podField(pod, source.FieldRef.FieldPath)
	case source.SecretKeyRef != nil:
		ref := source.SecretKeyRef
		data, err = r.secret(ctx, pod.Namespace, ref.Name, []corev1.KeyToPath{{Key: ref.Key}}, ref.Optional)
	case source.ConfigMapKeyRef != nil:
		ref := source.ConfigMapKeyRef
		data, err = r.configMap(ctx, pod.Namespace, ref.Name, []corev1.KeyToPath{{Key: ref.Key}}, ref.Optional)
	default:
		err = fmt.Errorf("the sandbox does not support %v", source)
	}
	return data[""], err
}

func podField(pod *corev1.Pod, path string) (string, error) {
	if match := keyed.FindStringSubmatch(path); match != nil {
		if match[1] == "labels" {
			return pod.Labels[match[2]], nil
		}
		return pod.Annotations[match[2]], nil
	}
	value, ok := map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName, "status.podIP": "127.0.0.1",
	}[path]
	if !ok {
		return "", fmt.Errorf("the sandbox does not support the pod field %s", path)
	}
	return value, nil
}
