package rest

import (
	"encoding/base64"
	"regexp"
	"strings"
)

const (
	redacted   = "[redacted]"
	maxMessage = 500
)

// encoded matches what could be user data, which travels as base64, or a session token.
var encoded = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)

// Clean makes text from Prism fit for a log or a condition. Prism's messages
// can quote the request that they refuse.
func (c *Client) Clean(text string) string { return c.clean(text, nil) }

func (c *Client) clean(text string, secrets []string) string {
	own := c.session.credentials
	basic := base64.StdEncoding.EncodeToString([]byte(own.Username + ":" + own.Password))
	secrets = append([]string{basic, own.Password, own.APIKey}, secrets...)
	if t := c.session.current(); t != nil {
		c.session.mu.Lock()
		for _, value := range t.cookies {
			// Load balancers set short cookies, which would match by chance.
			if len(value) >= 16 {
				secrets = append(secrets, value)
			}
		}
		c.session.mu.Unlock()
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	text = strings.Join(strings.Fields(encoded.ReplaceAllString(text, redacted)), " ")
	if len(text) > maxMessage {
		text = text[:maxMessage] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
