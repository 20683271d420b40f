package command

import (
	"net/http"
	"sync/atomic"
	"time"
)

// serverClock tells the API server's time, from the Date of its last reply. Until then it tells this computer's.
type serverClock struct{ offset atomic.Int64 }

func (c *serverClock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

func (c *serverClock) wrap(next http.RoundTripper) http.RoundTripper { return datedTransport{next, c} }

type datedTransport struct {
	next  http.RoundTripper
	clock *serverClock
}

func (t datedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.offset.Store(int64(time.Until(date)))
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport, to cancel a request.
func (t datedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
