package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// files maps paths in a volume to their contents.
type files map[string]string

func (p *pod) volumeDir(name string) string { return filepath.Join(p.dir, "volumes", name) }

// syncVolumes writes a pod's volumes, and rewrites those whose source has changed.
func (r *Runner) syncVolumes(ctx context.Context, p *pod) error {
	var errs []error
	for _, volume := range p.object.Spec.Volumes {
		want, err := r.volumeFiles(ctx, p.object, &volume.VolumeSource)
		if have, written := p.volumes[volume.Name]; err == nil && (!written || !maps.Equal(have, want)) {
			if err = writeVolume(p.volumeDir(volume.Name), want); err == nil {
				p.volumes[volume.Name] = want
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("volume %s: %w", volume.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Runner) volumeFiles(ctx context.Context, pod *corev1.Pod, source *corev1.VolumeSource) (files, error) {
	switch {
	case source.EmptyDir != nil:
		return nil, nil
	case source.Secret != nil:
		return r.secret(ctx, pod.Namespace, source.Secret.SecretName, source.Secret.Items, source.Secret.Optional)
	case source.ConfigMap != nil:
		return r.configMap(ctx, pod.Namespace, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
	case source.DownwardAPI != nil:
		return downwardFiles(pod, source.DownwardAPI.Items)
	case source.Projected != nil:
		return r.projectedFiles(ctx, pod, source.Projected.Sources)
	default:
		return nil, errors.New("the sandbox does not support this kind of volume")
	}
}

// projectedFiles leaves tokens out. A process finds its token through KUBECONFIG.
func (r *Runner) projectedFiles(ctx context.Context, pod *corev1.Pod, sources []corev1.VolumeProjection) (files, error) {
	all := files{}
	for _, source := range sources {
		var (
			part files
			err  error
		)
		switch {
		case source.Secret != nil:
			part, err = r.secret(ctx, pod.Namespace, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
		case source.ConfigMap != nil:
			part, err = r.configMap(ctx, pod.Namespace, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
		case source.DownwardAPI != nil:
			part, err = downwardFiles(pod, source.DownwardAPI.Items)
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(all, part)
	}
	return all, nil
}

func (r *Runner) secret(ctx context.Context, namespace, name string, items []corev1.KeyToPath, optional *bool) (files, error) {
	var secret corev1.Secret
	err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
	data := files{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return pick(data, err, items, ptr.Deref(optional, false))
}

func (r *Runner) configMap(ctx context.Context, namespace, name string, items []corev1.KeyToPath, optional *bool) (files, error) {
	var configMap corev1.ConfigMap
	err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &configMap)
	return pick(configMap.Data, err, items, ptr.Deref(optional, false))
}

func pick(data files, getErr error, items []corev1.KeyToPath, optional bool) (files, error) {
	if optional && apierrors.IsNotFound(getErr) {
		return nil, nil
	}
	if getErr != nil || len(items) == 0 {
		return data, getErr
	}
	picked := files{}
	for _, item := range items {
		if value, ok := data[item.Key]; ok {
			picked[item.Path] = value
		} else if !optional {
			return nil, fmt.Errorf("there is no key %s", item.Key)
		}
	}
	return picked, nil
}

func downwardFiles(pod *corev1.Pod, items []corev1.DownwardAPIVolumeFile) (data files, err error) {
	data = files{}
	for _, item := range items {
		if item.FieldRef == nil {
			return nil, fmt.Errorf("%s: the sandbox supports only fieldRef", item.Path)
		}
		if data[item.Path], err = podField(pod, item.FieldRef.FieldPath); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// writeVolume replaces all files at once, by a kubelet's scheme of symbolic
// links, so that a program that reloads a certificate and its key is tested
// against what it will meet.
func writeVolume(dir string, data files) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	current := filepath.Join(dir, "..data")
	previous, _ := os.Readlink(current) // There is none at first.
	if len(data) == 0 && previous == "" {
		return nil
	}
	version, err := os.MkdirTemp(dir, "..version-")
	if err != nil {
		return err
	}
	for path, content := range data {
		file := filepath.Join(version, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Symlink(filepath.Base(version), current+"_tmp"), os.Rename(current+"_tmp", current)); err != nil {
		return err
	}
	for path := range data {
		top, _, _ := strings.Cut(path, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	if previous == "" {
		return nil
	}
	return os.RemoveAll(filepath.Join(dir, previous))
}
