package gate

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

// runHook runs the hook of another container than Slurm's, in a Pod whose Slurm container has ended.
// It must never get --attached, which signals every process in sight.
func runHook(t *testing.T, args ...string) (code int, log string) {
	t.Helper()
	var output expect.Buffer
	code = Run(t.Context(), append([]string{api.OutliveCommand, "--state-dir=" + t.TempDir()}, args...), &output, &output)
	return code, output.String()
}

func TestAnOwnHooksArgumentsStayText(t *testing.T) {
	path := t.TempDir() + "/said"
	code, _ := runHook(t, "--", "sh", "-c", `printf '%s|' "$@" >"$0"`, path, "--", "--grace=own", "$HOME; a b", "")
	expect.Equal(t, "the exit code", code, 0)
	expect.Equal(t, "the arguments", expect.ReadFile(t, path), "--|--grace=own|$HOME; a b||")
}

func TestAHookEndsAsTheContainersOwnDoes(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		want int
	}{
		"there is none":       {nil, 0},
		"it fails":            {[]string{"--", "sh", "-c", "exit 3"}, 3},
		"it does not exist":   {[]string{"--", "no-such-command"}, 127},
		"it outlasts --grace": {[]string{"--grace=1ms", "--", "tail", "-f", "/dev/null"}, -1},
	} {
		t.Run(name, func(t *testing.T) {
			code, _ := runHook(t, c.args...)
			if c.want >= 0 {
				expect.Equal(t, "the exit code", code, c.want)
			} else if code == 0 {
				t.Error("the hook has succeeded")
			}
		})
	}
}

func TestAnOwnSleepLastsAtMostThePodsOwnGracePeriod(t *testing.T) {
	for sleep, want := range map[string]time.Duration{"7s": 7 * time.Second, "1h": 30 * time.Second} {
		t.Run(sleep, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				code, _ := runHook(t, "--grace=30s", "--then-sleep="+sleep)
				expect.Equal(t, "the exit code", code, 0)
				expect.Equal(t, "the sleep", time.Since(start), want)
			})
		})
	}
}

func TestAnOwnHTTPHookIsSentAsTheKubeletWouldSendIt(t *testing.T) {
	for name, c := range map[string]struct {
		start       func(http.Handler) *httptest.Server
		host, podIP string
	}{
		"to the Pod":                  {httptest.NewServer, "", "127.0.0.1"},
		"to a host":                   {httptest.NewServer, "127.0.0.1", "no address"},
		"with an unknown certificate": {httptest.NewTLSServer, "", "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(api.IPVariable, c.podIP)
			var got expect.Buffer
			server := c.start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintf(&got, "%s %s %s %q", r.Method, r.Host, r.RequestURI, r.Header["A"])
				w.WriteHeader(http.StatusInternalServerError) // The kubelet takes any answer.
			}))
			defer server.Close()
			address, err := url.Parse(server.URL)
			expect.NoError(t, err)
			code, log := runHook(t, fmt.Sprintf("--then-get=%s://%s:%s/a%%20b?c=d", address.Scheme, c.host, address.Port()), "--header=A: b: c", "--header=A: ", "--header=Host: own")
			expect.Equal(t, "the exit code, after "+log, code, 0)
			expect.Equal(t, "the request", got.String(), `GET own /a%20b?c=d ["b: c" ""]`)
		})
	}
}

func TestAnOwnHTTPHookWithoutAnAnswerFails(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	code, log := runHook(t, "--then-get="+server.URL)
	expect.Equal(t, "the exit code", code, exitFailed)
	expect.Contains(t, log, "EOF")
}

func TestInitEndsAsItsCommandDoes(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for name, c := range map[string]struct {
		ctx     context.Context
		command []string
		want    int
	}{
		"it succeeds":       {t.Context(), []string{"true"}, 0},
		"it fails":          {t.Context(), []string{"sh", "-c", "exit 3"}, 3},
		"it does not exist": {t.Context(), []string{"no-such-command"}, 127},
		"it is stopped":     {stopped, []string{"tail", "-f", "/dev/null"}, 143},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "the exit code", Run(c.ctx, append([]string{api.InitCommand, "--"}, c.command...), io.Discard, io.Discard), c.want)
		})
	}
}

func TestBadFlagsOfTheNodesCommandsAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"agent slurmd":        "--state-dir is required",
		"check-node":          "--state-dir is required",
		"agent --state-dir=d": "a command is required",
		"init":                "a command is required",
		"drain-node --state-dir=d --drain-timeout=soon": "not a time limit",
		"outlive-drain --state-dir=d --then-get=:":      "missing protocol scheme",
	} {
		t.Run(line, func(t *testing.T) {
			words := strings.Fields(line)
			_, err := parseNodeOptions(words[0], words[1:], io.Discard)
			expect.ErrorContains(t, err, want)
		})
	}
}
