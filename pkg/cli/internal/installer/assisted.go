package installer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/internal/uuids"
)

const (
	serviceBasePath = "/api/assisted-install"
	maxReplyBytes   = 4 << 20
)

// Service is one cluster's manifests in an Assisted Installer service.
type Service struct {
	manifests *url.URL
	token     string
	client    *http.Client
}

// ErrNoCertificate is NewService's error for roots that hold none.
var ErrNoCertificate = errors.New("holds no PEM certificate")

// NewService checks its arguments, and contacts nobody. The token and the PEM roots may be empty.
func NewService(address, clusterID, token string, roots []byte) (*Service, error) {
	base, err := url.Parse(address)
	switch {
	case err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("the service's address must be an http or https URL, with no user name")
	case token != "" && base.Scheme == "http" && base.Hostname() != "localhost" && !net.ParseIP(base.Hostname()).IsLoopback():
		return nil, errors.New("a token is sent only over https")
	case !uuids.Valid(clusterID):
		return nil, errors.New("the cluster ID must be the UUID that the service gave the cluster")
	}
	base.Path, _, _ = strings.Cut(base.Path, serviceBasePath)

	transport := http.DefaultTransport.(*http.Transport).Clone()
	if len(roots) > 0 {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(roots) {
			return nil, ErrNoCertificate
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
	}
	return &Service{
		manifests: base.JoinPath(serviceBasePath, "v2/clusters", clusterID, "manifests"),
		token:     token,
		client: &http.Client{
			Transport: transport, Timeout: time.Minute,
			// A redirect would turn a POST into a GET that seems to succeed.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// manifest is the service's form of a file. JSON puts the content in base64, as it wants.
type manifest struct {
	Folder   string `json:"folder"`
	FileName string `json:"file_name"`
	Content  []byte `json:"content,omitempty"`
}

// Check fails if the service cannot be reached, refuses the token or lacks the cluster. It changes nothing.
func (s *Service) Check(ctx context.Context) error {
	_, err := s.list(ctx)
	return err
}

func (s *Service) list(ctx context.Context) ([]manifest, error) {
	var existing []manifest
	reply, err := s.call(ctx, http.MethodGet, nil, nil)
	if err == nil && json.Unmarshal(reply, &existing) != nil {
		err = errors.New("the reply is not a list of manifests; is this the Assisted service's address?")
	}
	if err != nil {
		return nil, fmt.Errorf("listing the cluster's manifests: %w", err)
	}
	return existing, nil
}

// Upload sends the files, which replace those of an earlier run. If one fails,
// those that this run added are taken out again.
func (s *Service) Upload(ctx context.Context, files []File) error {
	existing, err := s.list(ctx)
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(existing, func(m manifest) bool { return !strings.HasPrefix(m.FileName, filePrefix) })

	var added journal
	for _, file := range files {
		m := manifest{Folder: installerFolder, FileName: path.Base(file.Path), Content: file.Data}
		at := slices.IndexFunc(stale, func(old manifest) bool { return old.FileName == m.FileName })
		if at >= 0 {
			// The service refuses a name that is in its other folder, where someone may have put it by hand.
			m.Folder = stale[at].Folder
			stale = slices.Delete(stale, at, at+1)
		}
		if _, err := s.call(ctx, http.MethodPost, nil, &m); err != nil {
			return errors.Join(fmt.Errorf("uploading %s: %w", m.FileName, err), added.undo())
		}
		if at < 0 {
			added = append(added, func() error { return s.delete(context.WithoutCancel(ctx), m) })
		}
	}
	for _, m := range stale {
		if err := s.delete(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) delete(ctx context.Context, m manifest) error {
	if _, err := s.call(ctx, http.MethodDelete, url.Values{"folder": {m.Folder}, "file_name": {m.FileName}}, nil); err != nil {
		return fmt.Errorf("deleting %s from the service: %w", m.FileName, err)
	}
	return nil
}

func (s *Service) call(ctx context.Context, method string, query url.Values, m *manifest) ([]byte, error) {
	var body bytes.Buffer
	if m != nil {
		if err := json.NewEncoder(&body).Encode(m); err != nil {
			return nil, err
		}
	}
	target := *s.manifests
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil || response.StatusCode/100 == 2 {
		return reply, err
	}
	return nil, s.refusal(response, reply)
}

func (s *Service) refusal(response *http.Response, reply []byte) error {
	var problem struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(reply, &problem) // A proxy's page has no reason worth showing.
	text := strings.TrimSuffix("the service answered "+response.Status+": "+problem.Reason+problem.Message, ": ")
	if s.token != "" {
		text = strings.ReplaceAll(text, s.token, "(the token)")
	}
	if response.StatusCode == http.StatusUnauthorized {
		text += "; give a fresh access token"
	}
	return errors.New(text)
}
