// Package installer prepares the files that make a new cluster get its workers
// from Cluster API, for each of OpenShift's installers. Preparing only reads;
// nothing is written until everything has been checked.
//
// The files hold the operator and one CAPIBridge with worker pools. Cluster API
// objects would need webhooks, which do not run while a cluster bootstraps.
package installer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
)

// Method is a way to install OpenShift.
type Method string

// The values of Method.
const (
	IPI      Method = "ipi"
	Assisted Method = "assisted"
	Agent    Method = "agent"
	UPI      Method = "upi"
)

// Where the files go, within the install directory.
const (
	installerFolder = "openshift"
	// filePrefix marks the files that a later run replaces or removes.
	filePrefix = "99_capibridge_"
	// ReplacedFolder keeps the MachineSets that IPI would have created, where the installer does not look.
	ReplacedFolder = "capibridge-replaced"
	// OperatorFolder and ConfigFile are for UPI, to be applied in that order.
	OperatorFolder = "capibridge/operator"
	ConfigFile     = "capibridge/config.yaml"
)

const (
	maxManifestBytes = 1 << 20
	// maxISOBytes is the Ignition area of the agent ISO, which holds the extra manifests compressed.
	maxISOBytes = 256 << 10
)

// File is one object in YAML.
type File struct {
	// Path is relative to the install directory, with forward slashes.
	Path string
	Data []byte
}

// Request says what to prepare.
type Request struct {
	Method Method
	Dir    string
	// Operator installs the operator. Each Path is a bare file name, and they sort in the order to apply.
	Operator []File
	// InstallConfig is read in place of the one in Dir.
	InstallConfig string
	// Workers replaces the compute pool's replicas.
	Workers *int32
	// Prism and BootImageURL replace what the install-config says, field by field.
	Prism        bridgev1.Prism
	BootImageURL string
	// MachineSets puts a MachineSet in front of each pool that does not say otherwise.
	MachineSets bool
	// OpenShiftVersion, if set, is believed over what the manifests say.
	OpenShiftVersion *version.Version
	// AllowUnknownFields makes an unknown key in a MachineSet a warning.
	AllowUnknownFields bool
	// Customize changes each of the installer's pools.
	Customize func(*bridgev1.WorkerPool)
	// Pools add to the installer's, and replace those of the same name.
	Pools []Pool
}

// Pool is a pool definition, and the file that it came from.
type Pool struct {
	bridgev1.WorkerPool
	File string
}

// Changes is what a Request comes to.
type Changes struct {
	Config bridgev1.CAPIBridgeSpec
	Write  []File
	// Remove lists paths as in File.
	Remove   []string
	Warnings []string
	// CloudController says whether the cluster runs Nutanix's, which needs credentials of its own.
	CloudController bool
}

// preparation collects the findings of one run.
type preparation struct {
	Request
	Changes
	// infrastructure is known only for IPI.
	infrastructure *configv1.Infrastructure
	// autoscalers are the MachineAutoscalers among the manifests.
	autoscalers []input.Document
	// sources names the file behind each pool.
	sources map[string]string
	errs    []error
}

func (p *preparation) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
	}
}

func (p *preparation) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(p.errs, func(e error) bool { return e.Error() == err.Error() }) {
		p.errs = append(p.errs, err)
	}
}

// Prepare reads the install directory, and returns every error at once.
func Prepare(r Request) (*Changes, error) {
	p := &preparation{Request: r, sources: map[string]string{}}
	var config *installConfig
	if r.Method == IPI {
		config = p.fromManifests()
	} else {
		config = p.fromInstallConfig()
	}
	if len(p.errs) == 0 {
		p.customize()
		p.checkPools()
		p.checkMachineSets(config)
		p.checkRelease(config)
	}
	if len(p.errs) == 0 && r.Method != IPI {
		p.checkNothingForgotten(config)
	}
	if len(p.errs) == 0 {
		p.layOut()
		p.checkLimits()
	}
	if err := errors.Join(p.errs...); err != nil {
		return nil, err
	}
	return &p.Changes, nil
}

const configHeader = "# Written by 'oc capi install', which replaces this file when it is run again.\n"

func (p *preparation) layOut() {
	config, err := yaml.Marshal(bridgev1.CAPIBridge{
		TypeMeta:   metav1.TypeMeta{APIVersion: bridgev1.GroupVersion.String(), Kind: "CAPIBridge"},
		ObjectMeta: metav1.ObjectMeta{Name: names.Config},
		Spec:       p.Config,
	})
	if err != nil {
		p.fail("writing the CAPIBridge: %w", err)
	}
	folder := installerFolder
	if p.Method == UPI {
		folder = OperatorFolder
	}
	for _, file := range p.Operator {
		p.Write = append(p.Write, File{Path: folder + "/" + filePrefix + file.Path, Data: file.Data})
	}
	p.Write = append(p.Write, File{Path: p.configPath(), Data: append([]byte(configHeader), config...)})

	for _, name := range p.list(folder) {
		if path := folder + "/" + name; strings.HasPrefix(name, filePrefix) && !p.writes(path) {
			p.Remove = append(p.Remove, path)
		}
	}
	for _, name := range p.list("manifests") {
		// The bootstrap node copies one folder over the other.
		if p.writes(installerFolder + "/" + name) {
			p.fail("%s: has the name of a file that belongs in %s/; remove it", p.path("manifests/"+name), installerFolder)
		}
	}
}

func (p *preparation) configPath() string {
	if p.Method == UPI {
		return ConfigFile
	}
	return installerFolder + "/" + filePrefix + "zz_config.yaml"
}

func (c *Changes) writes(path string) bool {
	return slices.ContainsFunc(c.Write, func(f File) bool { return f.Path == path })
}

func (p *preparation) path(relative string) string {
	return filepath.Join(p.Dir, filepath.FromSlash(relative))
}

func (p *preparation) exists(relative string) bool {
	_, err := os.Stat(p.path(relative))
	return !errors.Is(err, os.ErrNotExist)
}

// list returns the names in a folder, which need not exist.
func (p *preparation) list(folder string) []string {
	entries, err := os.ReadDir(p.path(folder))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		p.fail("%w", err)
	}
	var out []string
	for _, entry := range entries {
		out = append(out, entry.Name())
	}
	return out
}

var serviceFileName = regexp.MustCompile(`^[^/ .][^/ ]*\.(json|ya?ml)$`)

// checkLimits holds the files to the Assisted service's limits. The agent ISO runs that service too.
func (p *preparation) checkLimits() {
	if p.Method != Assisted && p.Method != Agent {
		return
	}
	contents := map[string][]byte{}
	for _, file := range p.Write {
		contents[file.Path] = file.Data
		if len(file.Data) > maxManifestBytes || !serviceFileName.MatchString(filepath.Base(file.Path)) {
			p.fail("%s: the Assisted service takes files of at most 1 MiB, with plain .yaml names; this has %d bytes", file.Path, len(file.Data))
		}
	}
	if p.Method != Agent {
		return
	}
	if size := compressedSize(contents); size > maxISOBytes {
		p.fail("the files compress to %d KiB, and the agent ISO has room for about %d KiB", size>>10, maxISOBytes>>10)
		return
	}
	for _, name := range p.list(installerFolder) {
		if data, err := os.ReadFile(p.path(installerFolder + "/" + name)); err == nil && !strings.HasPrefix(name, filePrefix) {
			contents[name] = data
		}
	}
	if size := compressedSize(contents); size > maxISOBytes/2 {
		p.warn("%s compresses to %d KiB, and shares about %d KiB of the agent ISO with the installer's own files", p.path(installerFolder), size>>10, maxISOBytes>>10)
	}
}

func compressedSize(contents map[string][]byte) int {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		// Ignition holds each file in base64, which compresses less well. A Buffer takes every write.
		_, _ = w.Write(base64.StdEncoding.AppendEncode(nil, contents[name]))
	}
	_ = w.Close()
	return out.Len()
}
