// Package rest reads a cluster's partitions from slurmrestd.
package rest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/text"
)

// The API versions, v0.0.N, that this package reads.
const (
	newestVersion = 45
	oldestVersion = 38
)

const requestTimeout = 30 * time.Second

// Options say how to reach slurmrestd. The files are read for each Fetch, so they can be replaced at any time.
type Options struct {
	// Endpoint is a URL, and Sock the path of a Unix socket. One of them is set.
	Endpoint  string `json:"endpoint"`
	Sock      string `json:"sock"`
	UserName  string `json:"userName"`
	TokenFile string `json:"tokenFile"`
	// CAFile replaces the system's certificate authorities.
	CAFile string `json:"caFile"`
}

// Client reads one slurmrestd, for one goroutine.
type Client struct {
	options Options
	base    *url.URL
	// version is the last one that was not refused; zero if none is known.
	version int
}

// NewClient checks the options, and dials nothing.
func NewClient(o Options) (*Client, error) {
	c := &Client{options: o, base: &url.URL{Scheme: "http", Host: "localhost"}}
	var err error
	if o.Endpoint != "" {
		c.base, err = url.Parse(strings.TrimSpace(o.Endpoint))
	}
	switch {
	case (o.Endpoint == "") == (o.Sock == ""):
		return nil, errors.New("slurmrestd is reached by either an endpoint or a socket; give one of them")
	case err != nil || c.base.Host == "" || c.base.Scheme != "http" && c.base.Scheme != "https":
		// It is not repeated, since it may hold a password.
		return nil, errors.New("the endpoint is not a URL; write it like https://slurmrestd.slurm:6820")
	case c.base.User != nil:
		return nil, errors.New("the endpoint holds a user; slurmrestd takes a user name and a token file instead")
	case o.CAFile != "" && c.base.Scheme != "https":
		return nil, errors.New("a CA file needs an endpoint that begins with https://")
	}
	return c, nil
}

// session is the client's files as they were at one moment.
type session struct {
	http.Client
	base   *url.URL
	header http.Header
}

func (c *Client) newSession() (*session, error) {
	o, transport := c.options, &http.Transport{DisableKeepAlives: true}
	s := &session{base: c.base, header: http.Header{"Accept": {"application/json"}}, Client: http.Client{
		Transport: transport,
		Timeout:   requestTimeout,
		// Go would send the token on to wherever a redirect leads.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if o.Sock != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", strings.TrimPrefix(o.Sock, "unix:"))
		}
	}
	if o.CAFile != "" {
		content, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(content) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", o.CAFile)
		}
	}
	if o.UserName != "" {
		s.header.Set("X-SLURM-USER-NAME", o.UserName)
	}
	if o.TokenFile != "" {
		token, err := readToken(o.TokenFile)
		if err != nil {
			return nil, err
		}
		s.header.Set("X-SLURM-USER-TOKEN", token)
	}
	return s, nil
}

// readToken also takes the line that "scontrol token" prints.
func readToken(path string) (string, error) {
	content, err := os.ReadFile(path) //nolint:gosec // The admin names the file.
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(text.Decode(content))
	token = strings.Trim(strings.TrimPrefix(strings.TrimPrefix(token, "export "), "SLURM_JWT="), `"'`)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold one token, as scontrol token prints it", path)
	}
	return token, nil
}

var errNotServed = errors.New("that path is not served")

// get reads a list, "partitions" or "nodes", and calls add to decode each item.
func (s *session) get(ctx context.Context, version int, resource string, add func(*json.Decoder) error) (reply, error) {
	address := s.base.JoinPath(fmt.Sprintf("slurm/v0.0.%d/%s", version, resource))
	if resource == "partitions" {
		// From v0.0.40, a user below operator otherwise misses hidden and AllowGroups partitions.
		// Older versions ignore the flag, and for nodes it is the default.
		address.RawQuery = "flags=ALL"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return reply{}, err
	}
	request.Header = s.header
	response, err := s.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	r, err := readReply(response.Body, resource, add)
	switch code := response.StatusCode; {
	case version == oldestVersion && r.failure == "Invalid "+strings.TrimSuffix(resource, "s")+" name specified":
		return r, nil // That is its word for an empty list.
	case code == http.StatusNotFound:
		err = errNotServed
	case code != http.StatusOK:
		err = fmt.Errorf("%s%s", response.Status, hints[code])
	}
	if r.failure != "" {
		err = errors.Join(err, fmt.Errorf("slurmrestd says: %s", r.failure))
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", resource, err)
	}
	return r, nil
}

// hints explain the codes. Which one a bad token gets depends on the release.
var hints = map[int]string{
	http.StatusUnauthorized:                  "; the token is missing or wrong, and without one a socket takes only its own user and process namespace",
	http.StatusNetworkAuthenticationRequired: "; the token is wrong or has expired",
	http.StatusBadGateway:                    "; slurmctld is down",
	http.StatusInternalServerError:           "; slurmctld is down, or the user name or the token is wrong",
}

// getPartitions finds a version that is served, trying the last such one first.
// No version is served by all releases, and an upgrade can end the one in use.
func (c *Client) getPartitions(ctx context.Context, s *session, add func(*json.Decoder) error) (reply, error) {
	var versions []int
	if c.version != 0 {
		versions = append(versions, c.version)
	}
	for version := newestVersion; version >= oldestVersion; version-- {
		versions = append(versions, version)
	}
	for _, version := range versions {
		if r, err := s.get(ctx, version, "partitions", add); !errors.Is(err, errNotServed) {
			c.version = version
			return r, err
		}
	}
	return reply{}, fmt.Errorf("none of the API versions v0.0.%d to v0.0.%d is served there", oldestVersion, newestVersion)
}
