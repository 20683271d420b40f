package command

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
)

// maxURLLength leaves room for a signed URL's session token.
const maxURLLength = 8192

// imageSource is what the command line says about the image. No message repeats the URL, since any part of it can be a credential.
type imageSource struct {
	url, file, sha256 string
	// changed says whether a flag was given.
	changed func(flag string) bool
}

func (s *imageSource) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.url, "url", "", "Where Prism downloads the qcow2 image from, in place of the release's address")
	flags.StringVar(&s.file, "url-file", "", "A file that holds that URL, for one with a password or a token")
	flags.StringVar(&s.sha256, "sha256", "", "The checksum of the file at that URL; by default the URL's parameter sha256, or else the release's")
	cmd.MarkFlagsMutuallyExclusive("url", "url-file")
	s.changed = flags.Changed
}

// read checks the flags. An empty one, as from an unset variable, is not taken for an absent one.
func (s *imageSource) read(a *app) error {
	if s.changed("sha256") && !bootimage.IsSHA256(s.sha256) {
		return usagef("--sha256: must be 64 hexadecimal digits")
	}
	switch {
	case s.changed("url"):
		u, err := s.take(s.url)
		if err != nil {
			return usagef("--url: %w", err)
		}
		if query := u.Query(); u.User != nil || len(query) > 1 || len(query) == 1 && !query.Has("sha256") {
			a.notef("warning: other users of this computer can see a command line; give a URL that holds credentials with --url-file")
		}
	case s.changed("url-file"):
		if s.file == "" || strings.Contains(s.file, "://") {
			return usagef("--url-file: give the name of a file that holds the URL")
		}
		text, err := input.Text(s.file)
		if err != nil {
			return err
		}
		if _, err := s.take(string(text)); err != nil {
			return fmt.Errorf("%s: %w", s.file, err)
		}
	case s.changed("sha256"):
		return usagef("--sha256 needs --url or --url-file; the release's image comes with its checksum")
	}
	return nil
}

func (s *imageSource) take(text string) (*url.URL, error) {
	s.url = strings.TrimSpace(text)
	u, err := url.Parse(s.url)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsFunc(s.url, notInAURL):
		return nil, errors.New("must be one http or https URL, with no spaces")
	case len(s.url) > maxURLLength:
		return nil, fmt.Errorf("the URL is longer than %d characters", maxURLLength)
	case slices.Contains([]string{".gz", ".xz", ".zst"}, path.Ext(u.Path)):
		return nil, errors.New("the URL is of a compressed file; serve the plain qcow2 image for Nutanix")
	}
	// This is where the installer's clusterOSImage has it.
	switch query := u.Query(); {
	case !query.Has("sha256"):
	case !bootimage.IsSHA256(query.Get("sha256")):
		return nil, errors.New("the URL's parameter sha256 must be 64 hexadecimal digits")
	case s.sha256 != "" && !strings.EqualFold(s.sha256, query.Get("sha256")):
		return nil, errors.New("the URL's parameter sha256 differs from --sha256")
	default:
		s.sha256 = query.Get("sha256")
	}
	s.sha256 = strings.ToLower(s.sha256)
	return u, nil
}

func notInAURL(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }

// imageFor returns the image that a set is to have. With both a URL and a checksum, it needs nothing of the release.
func (s *imageSource) imageFor(images *fleet.BootImages, set *fleet.BootSet) (bootimage.Image, error) {
	release, err := images.Release(set)
	if s.sha256 != "" && s.sha256 != release.SHA256 {
		return bootimage.Image{URL: s.url, SHA256: s.sha256}, nil
	}
	if _, upgrading := errors.AsType[fleet.UpgradeError](err); upgrading {
		return release, refusal(bridgev1.ClusterUpgradingReason, fmt.Errorf("%w; run this again once 'oc adm upgrade' shows that the upgrade is over", err))
	}
	if err != nil {
		_, reason := classify(err)
		if reason != reasonDenied {
			reason = reasonNoReleaseImage
		}
		return release, refusal(reason, fmt.Errorf("%w; to do without it, give both --url and --sha256", err))
	}
	release.URL = cmp.Or(s.url, release.URL)
	return release, nil
}
