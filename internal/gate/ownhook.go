package gate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"flag"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
)

// ownHook is the hook that a container came with. A container has only one of each kind, so slurmgate's hook runs it as the kubelet would.
type ownHook struct {
	sleep   time.Duration
	url     *url.URL
	headers http.Header
}

func (h *ownHook) addFlags(flags *flag.FlagSet) {
	h.headers = http.Header{}
	flags.DurationVar(&h.sleep, "then-sleep", 0, "in a hook, sleep for this `duration` afterwards")
	flags.Func("then-get", "in a hook, get this `URL` afterwards; without a host, from the Pod", into(&h.url, url.Parse))
	flags.Func("header", "a `name: value` for --then-get; repeatable", func(text string) error {
		name, value, _ := strings.Cut(text, ": ")
		h.headers.Add(name, value)
		return nil
	})
}

func (h *ownHook) run(ctx context.Context, command []string) error {
	progress.Pause(ctx, h.sleep)
	switch {
	case len(command) > 0:
		return agent.Command(ctx, command).Run()
	case h.url == nil:
		return nil
	case h.url.Hostname() == "":
		h.url.Host = net.JoinHostPort(os.Getenv(api.IPVariable), h.url.Port())
	}
	return h.get(ctx)
}

// get does without http.Transport, which would take this program over its 8 MiB.
func (h *ownHook) get(ctx context.Context) error {
	dial := new(net.Dialer).DialContext
	if h.url.Scheme == "https" {
		dial = (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext //nolint:gosec // The kubelet checks no certificate either.
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(h.url.Hostname(), cmp.Or(h.url.Port(), h.url.Scheme)))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })() // It fails only once it is closed.
	request := &http.Request{Method: http.MethodGet, URL: h.url, Header: h.headers, Host: h.headers.Get("Host"), Close: true}
	if err := request.Write(conn); err != nil {
		return err
	}
	_, err = http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The connection is closed, and the body is not wanted.
	return err
}
