package command

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

const clusterID = "0b9c7c2e-5d0e-4a3c-9a57-1f2e3d4c5b6a"

// assistedService keeps one cluster's manifests by the Assisted service's rules.
type assistedService struct {
	mu     sync.Mutex
	files  map[string]string
	refuse string
}

var allowedName = regexp.MustCompile(`^[^/ .][^/ ]*\.(json|ya?ml)$`)

func (s *assistedService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	type manifest struct {
		Folder  string `json:"folder"`
		Name    string `json:"file_name"`
		Content []byte `json:"content,omitempty"`
	}
	var m manifest
	other := map[string]string{"manifests": "openshift", "openshift": "manifests"}
	switch {
	case r.Header.Get("Authorization") != "Bearer good-token":
		http.Error(w, `{"message": "bad `+r.Header.Get("Authorization")+`"}`, http.StatusUnauthorized)
	case r.URL.Path != "/api/assisted-install/v2/clusters/"+clusterID+"/manifests":
		http.NotFound(w, r)
	case r.Method == http.MethodGet:
		list := []manifest{}
		for name := range s.files {
			list = append(list, manifest{Folder: path.Dir(name), Name: path.Base(name)})
		}
		_ = json.NewEncoder(w).Encode(list)
	case r.Method == http.MethodDelete:
		delete(s.files, r.URL.Query().Get("folder")+"/"+r.URL.Query().Get("file_name"))
	case json.NewDecoder(r.Body).Decode(&m) != nil || !allowedName.MatchString(m.Name) || len(m.Content) == 0 || len(m.Content) > 1<<20 ||
		other[m.Folder] == "" || s.files[other[m.Folder]+"/"+m.Name] != "" || m.Name == s.refuse:
		http.Error(w, `{"reason": "not this file"}`, http.StatusBadRequest)
	default:
		s.files[m.Folder+"/"+m.Name] = string(m.Content)
		w.WriteHeader(http.StatusCreated)
	}
}

func TestInstallAssistedUploads(t *testing.T) {
	service := &assistedService{files: map[string]string{"manifests/theirs.yaml": "a: b"}, refuse: path.Base(configFile)}
	server := httptest.NewTLSServer(service)
	defer server.Close()
	d, secrets := newDirectory(t, nil), t.TempDir()
	ca := write(t, filepath.Join(secrets, "ca"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	upload := []string{"--upload", server.URL + "/api/assisted-install/v2/", "--cluster-id", clusterID, "--upload-ca-file", ca}

	t.Setenv(tokenVariable, "stale-token")
	d.Expect(d.install("assisted", upload...).err).To(And(ContainSubstring("give a fresh access token"), Not(ContainSubstring("stale-token"))))

	unasked := offline("", append([]string{"install", "assisted", "--dir", d.path, "--image", image, "--dry-run=client"}, upload...)...)
	d.Expect(unasked.code).To(BeZero(), unasked.err)

	for text, want := range map[string]string{" \n": "is empty", "wrapped-\ntoken\n": "must hold only the token"} {
		file := write(t, filepath.Join(secrets, "token"), text)
		d.Expect(d.install("assisted", append(upload, "--token-file", file)...).err).To(HavePrefix("error: " + file + ": " + want))
	}

	for text, want := range map[string]string{"": "is empty", "not PEM": "holds no PEM certificate"} {
		file := write(t, filepath.Join(secrets, "bad-ca"), text)
		d.Expect(d.install("assisted", append(upload, "--upload-ca-file", file)...).err).To(HavePrefix("error: " + file + ": " + want))
	}

	// The last file is refused, so the others are taken out again.
	upload = append(upload, "--token-file", write(t, filepath.Join(secrets, "token"), "\uFEFFgood-token\r\n"))
	d.Expect(d.install("assisted", upload...).err).To(ContainSubstring("400 Bad Request: not this file"))
	d.Expect(service.files).To(HaveLen(1))

	service.refuse, service.files["openshift/99_capibridge_retired.yaml"] = "", "a: b"
	d.Expect(d.install("assisted", upload...).out).To(ContainSubstring("uploaded to cluster " + clusterID))
	want := map[string]string{"manifests/theirs.yaml": "a: b"}
	for name, text := range d.files() {
		if strings.HasPrefix(name, "openshift/") {
			want[name] = text
		}
	}
	d.Expect(service.files).To(And(Equal(want), HaveKey(configFile)))
}
