package slurm

import (
	"strings"
	"testing"
	"time"
)

func TestRolesIgnoreCaseAndHaveAliases(t *testing.T) {
	for text, want := range map[string]Role{
		" Worker\n": Worker, "SLURMD": Worker, "compute": Worker, "master": Controller, "slurmctld": Controller,
		"client": Login, "submit": Login, "slurmdbd": Accounting, "slurmrestd": REST,
	} {
		if got, err := ParseRole(text); got != want || err != nil {
			t.Errorf("ParseRole(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	if _, err := ParseRole("wroker"); err == nil || !strings.Contains(err.Error(), `did you mean "worker"`) {
		t.Errorf("a typo gave %v", err)
	}
}

func TestEndpoints(t *testing.T) {
	for text, want := range map[string]Endpoint{
		"ctl":           {"ctl", 0},
		" Ctl.ns.:7000": {"Ctl.ns.", 7000},
		"192.0.2.1:1":   {"192.0.2.1", 1},
		"fd00::1":       {"fd00::1", 0},
		"[fd00::1]":     {"fd00::1", 0},
		"[fd00::1]:80":  {"fd00::1", 80},
	} {
		if got, err := ParseEndpoint(text); got != want || err != nil {
			t.Errorf("ParseEndpoint(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", ":1", "a:", "a:0", "a:65536", "a:http", "a b", "a;reboot", "$(X)", "-x", "a..b", "tcp://a", "fe80::1%$(x)",
	} {
		if got, err := ParseEndpoint(text); err == nil {
			t.Errorf("ParseEndpoint(%q) = %v, want an error", text, got)
		}
	}
}

func TestTimeouts(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90": 90 * time.Second, " 15M ": 15 * time.Minute, "1h30m": 90 * time.Minute, "0.5": time.Second / 2,
	} {
		if got, err := ParseTimeout(text); got != want || err != nil {
			t.Errorf("ParseTimeout(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "-5s", "soon", "10:00", "99999999999999999999"} {
		if got, err := ParseTimeout(text); err == nil {
			t.Errorf("ParseTimeout(%q) = %v, want an error", text, got)
		}
	}
}

func FuzzDependenciesRoundTrip(f *testing.F) {
	f.Add("Accounting, db:3306,,[::1]:1")
	f.Add("db")
	f.Fuzz(func(t *testing.T, text string) {
		deps, err := ParseDependencies(text)
		if err != nil {
			return
		}
		if strings.ContainsAny(deps.String(), " \t\n'\"$;`\\") {
			t.Fatalf("%q was accepted", deps)
		}
		if again, err := ParseDependencies(deps.String()); err != nil || again.String() != deps.String() {
			t.Fatalf("%q came back as %q, %v", deps, again, err)
		}
	})
}
