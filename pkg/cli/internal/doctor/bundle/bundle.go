// Package bundle gathers what a bug report needs into one archive. It reads no Secret and no ConfigMap, and redacts all that it does read.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/doctor"
	"github.com/capibridge/capibridge/pkg/cli/internal/doctor/redact"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

// folder holds every file, so that the archive unpacks tidily.
const folder = "capibridge-doctor"

// Logs returns the end of a container's log, or of the log of its previous run.
type Logs func(ctx context.Context, pod, container string, previous bool) ([]byte, error)

// Bundle is where the contents come from.
type Bundle struct {
	Client client.Client
	Logs   Logs
	Report doctor.Report
	Now    time.Time
}

// archive is a bundle that is being written.
type archive struct {
	Bundle
	tar *tar.Writer
	// unread says what could not be read, and why.
	unread []string
	// lost is why the API server cannot be asked anything more.
	lost error
	// err is the first failure to write.
	err error
}

// Write writes a gzipped tar archive, and returns what could not be read. Only a failure to write is an error.
func (b Bundle) Write(ctx context.Context, w io.Writer) (unread []string, err error) {
	zipped := gzip.NewWriter(w)
	a := &archive{Bundle: b, tar: tar.NewWriter(zipped)}
	findings, err := json.MarshalIndent(b.Report, "", "    ")
	if err != nil {
		return nil, err
	}
	a.add("findings.json", string(findings))
	a.add("findings.txt", b.Report.String())
	found := versions{Client: version.Version}
	for _, s := range sources {
		objects := a.list(ctx, s)
		found.note(objects)
		a.addObjects(s, objects)
	}
	a.addYAML("versions.yaml", found)
	a.addLogs(ctx)
	a.add("unread.txt", strings.Join(a.unread, "\n"))
	return a.unread, errors.Join(ctx.Err(), a.err, a.tar.Close(), zipped.Close())
}

// add escapes control characters, since whoever gets the bundle will print its files.
func (a *archive) add(name, text string) {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	text = output.Escape(text)
	if a.err == nil {
		a.err = a.tar.WriteHeader(&tar.Header{Name: path.Join(folder, name), Mode: 0o600, Size: int64(len(text)), ModTime: a.Now})
	}
	if a.err == nil {
		_, a.err = io.WriteString(a.tar, text)
	}
}

func (a *archive) addYAML(name string, value any) {
	// JSON may hold characters that the library's YAML reader refuses.
	data, err := json.Marshal(value)
	if err == nil {
		data, err = yaml.JSONToYAML([]byte(output.Escape(string(data))))
	}
	if err != nil {
		a.missed(name, err)
		return
	}
	a.add(name, string(data))
}

func (a *archive) missed(what string, err error) {
	a.unread = append(a.unread, output.OneLine(redact.Text(what+": "+err.Error())))
}

func (a *archive) list(ctx context.Context, s source) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(s.kind.GroupVersion().WithKind(s.kind.Kind + "List"))
	err := a.lost
	if err == nil {
		err = a.Client.List(ctx, list, client.InNamespace(s.namespace))
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && (!failed.Timeout() || len(a.unread) > 0) || apierrors.IsUnauthorized(err) {
		a.lost = err
	}
	if err != nil {
		a.missed(s.path(), err)
		return nil
	}
	return s.selected(list.Items)
}

func (a *archive) addObjects(s source, objects []unstructured.Unstructured) {
	if len(objects) == 0 {
		return
	}
	list := output.List[map[string]any]{APIVersion: "v1", Kind: "List"}
	for _, object := range objects {
		if s.kind.Kind == "Node" {
			// They name the workloads, and are most of a Node's size.
			unstructured.RemoveNestedField(object.Object, "status", "images")
		}
		redact.Object(object.Object)
		list.Items = append(list.Items, object.Object)
	}
	a.addYAML(s.path()+".yaml", list)
}

func (a *archive) addLogs(ctx context.Context) {
	var pods corev1.PodList
	err := a.lost
	if err == nil {
		err = a.Client.List(ctx, &pods, client.InNamespace(names.OperatorNamespace))
	}
	if err != nil {
		a.missed("logs", err)
	}
	for _, pod := range pods.Items {
		for _, c := range pod.Status.ContainerStatuses {
			a.addLog(ctx, pod.Name, c.Name, false)
			if c.RestartCount > 0 {
				a.addLog(ctx, pod.Name, c.Name, true)
			}
		}
	}
}

func (a *archive) addLog(ctx context.Context, pod, container string, previous bool) {
	name := fmt.Sprintf("logs/%s/%s.log", pod, container)
	if previous {
		name = strings.TrimSuffix(name, "log") + "previous.log"
	}
	if log, err := a.Logs(ctx, pod, container, previous); err != nil {
		a.missed(name, err)
	} else {
		a.add(name, redact.Text(string(log)))
	}
}
