package slurm

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Slurm's default ports.
const (
	ControllerPort uint16 = 6817
	AccountingPort uint16 = 6819
)

// Endpoint is a host name or an IP address, and a TCP port.
type Endpoint struct {
	Host string
	// Port is zero where none was given.
	Port uint16
}

// ParseEndpoint reads host, host:port, an IPv6 address, or [address]:port.
func ParseEndpoint(text string) (Endpoint, error) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	hasPort := err == nil
	if !hasPort {
		host = text
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			host = text[1 : len(text)-1]
		}
	}
	if !IsHost(host) || strings.Contains(text, "://") {
		return Endpoint{}, fmt.Errorf("%.80q is not a host name or an IP address; write it like slurmctld or slurmctld:6817", text)
	}
	if !hasPort {
		return Endpoint{Host: host}, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Endpoint{}, fmt.Errorf("%.80q has a bad port; use a number from 1 to 65535", text)
	}
	return Endpoint{Host: host, Port: uint16(number)}, nil
}

// ParseEndpoints reads a comma-separated list of endpoints.
func ParseEndpoints(text string) ([]Endpoint, error) {
	var endpoints []Endpoint
	for _, item := range SplitList(text) {
		endpoint, err := ParseEndpoint(item)
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

// IsHost reports whether a resolver could be asked for host. Such a name has
// no character that means anything to a shell.
func IsHost(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Zone() == ""
	}
	if len(host) > 253 {
		return false
	}
	for label := range strings.SplitSeq(strings.TrimSuffix(host, "."), ".") {
		if label == "" || len(label) > 63 || label[0] == '-' || strings.ContainsFunc(label, notInHost) {
			return false
		}
	}
	return true
}

func notInHost(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// WithDefaultPort returns the endpoint, on port if it has none of its own.
func (e Endpoint) WithDefaultPort(port uint16) Endpoint {
	if e.Port == 0 {
		e.Port = port
	}
	return e
}

// String returns the form that ParseEndpoint reads.
func (e Endpoint) String() string {
	if e.Port == 0 {
		return e.Host
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
}
