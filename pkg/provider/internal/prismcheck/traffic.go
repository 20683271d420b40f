package prismcheck

import (
	"net/http"
	"strings"
)

// traffic notes what the client keeps to itself: logins, and the headers of replies.
// The check makes one request at a time.
type traffic struct {
	next http.RoundTripper

	succeeded, logins int
	// Of v4's successful replies, so many stated their endpoint's limit.
	v4Replies, statedLimits int
	// versionStatus is that of the last reply to a request for the newest version, or 0.
	versionStatus int
}

func (t *traffic) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if req.Method == http.MethodOptions {
		t.versionStatus = reply.StatusCode
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		return reply, nil
	}
	t.succeeded++
	if _, _, withPassword := req.BasicAuth(); withPassword {
		t.logins++
	}
	if req.Method != http.MethodOptions && !strings.HasPrefix(req.URL.Path, "/api/nutanix/v3/") {
		t.v4Replies++
		if reply.Header.Get("X-Api-Ratelimit-Limit") != "" {
			t.statedLimits++
		}
	}
	return reply, nil
}

func (c *check) checkTraffic() {
	t := c.traffic
	switch {
	case t.logins == 0:
		c.settle(session, "", NotChecked, "an API key needs no session")
	case t.logins > 1:
		c.settle(session, "", Broken, "%d requests needed %d logins", t.succeeded, t.logins)
	case len(c.dialects) == 1:
		c.settle(session, "", Holds, "one login served %d requests, on %s alone", t.succeeded, c.dialects[0].Version())
	default:
		c.settle(session, "", Holds, "one login served %d requests", t.succeeded)
	}
	if c.dialect(v4) == nil {
		return
	}
	if t.v4Replies > 0 {
		c.settle(limitHeaders, v4, holdsIf(t.statedLimits > 0), "%d of %d replies stated a limit", t.statedLimits, t.v4Replies)
	}
	if status := t.versionStatus; status != 0 && status != http.StatusTooManyRequests && status < http.StatusInternalServerError {
		c.settle(versionInfo, v4, holdsIf(status == http.StatusOK), "the answer was HTTP %d", status)
	}
}
