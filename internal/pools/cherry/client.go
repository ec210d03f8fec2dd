package cherry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slurmgate/slurmgate/internal/version"
)

// Pace is how a Client treats the API.
type Pace struct {
	// Gap is from one reply to the next request, which bounds the rate as the API sees it.
	Gap time.Duration
	// Timeout is for one request.
	Timeout time.Duration
	// BackOff is the first pause after an error. It doubles, to at most 30 times this.
	BackOff time.Duration
}

// DefaultPace keeps below the four requests a second that Cherry allows.
var DefaultPace = Pace{Gap: 260 * time.Millisecond, Timeout: time.Minute, BackOff: time.Second}

const (
	tries = 5
	// longestWait bounds a Retry-After.
	longestWait  = 5 * time.Minute
	longestReply = 32 << 20
)

// Client makes one request at a time. Nothing that it returns holds a token, user data or a password.
type Client struct {
	// URL is the API's, and Token its key.
	URL, Token string
	// Secrets are redacted from the API's messages.
	Secrets []string
	Pace    Pace
	// Observe is told each reply's status; zero for none.
	Observe func(method string, status int)

	mu        sync.Mutex
	notBefore time.Time
	// failures counts the transient errors in a row, over all calls.
	failures int
}

// A redirect could repeat an order, or carry the token elsewhere.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

type request struct {
	method, path string
	order        *Order
}

// reply is what came of one try. err is set unless the status is a success.
type reply struct {
	// sent is false if the API cannot have heard of the request.
	sent   bool
	status int
	header http.Header
	body   []byte
	err    error
}

// transient reports whether the error may be gone next time.
func (r reply) transient() bool {
	return r.err != nil && (r.status == 0 || r.status == http.StatusRequestTimeout || r.status == http.StatusTooManyRequests || r.status >= 500)
}

// refused reports whether the request is known to have had no effect. A 408 or a 429 may come after an order was accepted.
func (r reply) refused() bool {
	return !r.sent || r.status/100 == 4 && !r.transient()
}

// call decodes the reply into result, unless that is nil.
func (c *Client) call(ctx context.Context, q request, result any) (http.Header, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for try := 1; ; try++ {
		r := c.try(ctx, q)
		c.scheduleNext(r)
		if r.err == nil && result != nil && json.Unmarshal(r.body, result) != nil {
			r.err = errors.New("the reply is not the JSON that was expected")
		}
		if r.err == nil {
			return r.header, nil
		}
		err := fmt.Errorf("%s %s: %w", q.method, q.path, r.err)
		if q.order != nil && !r.refused() {
			return nil, fmt.Errorf("%w; %w", err, ErrUnsure)
		}
		// The API has no idempotency key, so an order is never repeated.
		if q.order != nil || !r.transient() || try == tries || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (c *Client) try(ctx context.Context, q request) reply {
	select {
	case <-ctx.Done():
		return reply{err: ctx.Err()}
	case <-time.After(time.Until(c.notBefore)):
	}
	var body []byte
	if q.order != nil {
		body, _ = json.Marshal(q.order) // It has only texts and numbers.
	}
	var connected atomic.Bool
	ctx, cancel := context.WithTimeout(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), c.Pace.Timeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, q.method, strings.TrimSuffix(c.URL, "/")+"/"+q.path, bytes.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	if q.order != nil {
		out.GetBody = nil // With it, package http itself repeats a request after some HTTP/2 errors.
	}
	out.Header = http.Header{
		"Authorization": {"Bearer " + c.Token}, "User-Agent": {"slurmgate/" + version.String()},
		"Accept": {"application/json"}, "Content-Type": {"application/json"},
	}
	in, err := httpClient.Do(out)
	if err == nil {
		defer in.Body.Close()
		body, err = io.ReadAll(io.LimitReader(in.Body, longestReply))
	}
	if err != nil {
		c.Observe(q.method, 0)
		// Package http quotes a reply that it cannot parse.
		return reply{sent: connected.Load(), err: errors.New(c.redact(err.Error(), q.order))}
	}
	c.Observe(q.method, in.StatusCode)
	r := reply{sent: true, status: in.StatusCode, header: in.Header, body: body}
	if r.status/100 != 2 {
		r.err = &Error{r.status, c.redact(messageOf(body), q.order)}
	}
	return r
}

// scheduleNext sets when the next request may go, whichever call makes it.
func (c *Client) scheduleNext(r reply) {
	var pause time.Duration
	if r.transient() {
		pause = min(c.Pace.BackOff<<min(c.failures, 5), 30*c.Pace.BackOff)
		pause = max(pause+rand.N(pause/4+1), min(retryAfter(r.header), longestWait)) //nolint:gosec // Jitter keeps no secret.
		c.failures++
	} else {
		c.failures = 0
	}
	c.notBefore = time.Now().Add(max(pause, c.Pace.Gap))
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(value, 10, 32) // Zero will do for anything else.
	return time.Duration(seconds) * time.Second
}
