package conf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// DefaultControllerTimeout is Slurm's default for SlurmctldTimeout.
const DefaultControllerTimeout = 120 * time.Second

// The settings that a Config is made from.
const (
	accountingBackup = "AccountingStorageBackupHost"
	accountingHost   = "AccountingStorageHost"
	accountingPort   = "AccountingStoragePort"
	accountingType   = "AccountingStorageType"
	backupAddr       = "BackupAddr"
	backupController = "BackupController"
	clusterName      = "ClusterName"
	communication    = "CommunicationParameters"
	controlAddr      = "ControlAddr"
	controlMachine   = "ControlMachine"
	authType         = "AuthType"
	credType         = "CredType"
	slurmUser        = "SlurmUser"
	gresTypes        = "GresTypes"
	maxNodeCount     = "MaxNodeCount"
	slurmctldAddr    = "SlurmctldAddr"
	slurmctldPort    = "SlurmctldPort"
	slurmctldTimeout = "SlurmctldTimeout"
	stateLocation    = "StateSaveLocation"
	topologyPlugin   = "TopologyPlugin"
)

var keptSettings = []string{
	accountingBackup, accountingHost, accountingPort, accountingType, backupAddr, backupController, clusterName,
	communication, controlAddr, controlMachine, authType, credType, slurmUser, gresTypes, maxNodeCount, slurmctldAddr, slurmctldPort, slurmctldTimeout,
	stateLocation, topologyPlugin,
}

// settingFamilies begin the keys that stand alone on their line. A key outside
// them may be a record, with pairs of its own, in a release newer than this code.
var settingFamilies = []string{
	"accounting", "acctgather", "auth", "backup", "cluster", "communication", "control", "cred", "debug", "def",
	"epilog", "gres", "health", "inactive", "job", "kill", "launch", "licenses", "mail", "max", "message", "min",
	"mpi", "plugin", "preempt", "priority", "proctrack", "prolog", "propagate", "resume", "return", "scheduler",
	"select", "slurm", "srun", "state", "suspend", "switch", "task", "tmp", "topology", "tree", "use", "wait",
}

type setting struct {
	value string
	at    position
}

// readSetting reads a line that is not a record.
func (p *parser) readSetting(at position, ps pairs) {
	first := ps[0]
	if len(ps) > 1 {
		report, key := severity(p.warn), strings.ToLower(first.Key)
		if slices.ContainsFunc(settingFamilies, func(family string) bool { return strings.HasPrefix(key, family) }) {
			report = p.lose
		}
		report(at, fmt.Sprintf("%.80s shares a line with %.80s; Slurm takes one setting a line", ps[1].Key, first.Key))
	}
	if first.is("SlurmctldHost") {
		p.controllerHosts = append(p.controllerHosts, setting{first.Value, at})
	} else if i := slices.IndexFunc(keptSettings, first.is); i >= 0 {
		key := keptSettings[i]
		if earlier, ok := p.settings[key]; ok {
			p.warn(at, fmt.Sprintf("%s is also set at %s; the last one wins", key, earlier.at))
		}
		p.settings[key] = setting{first.Value, at}
	}
}

// resolveCluster works out the cluster-wide values once every line has been read.
func (p *parser) resolveCluster(whole position) {
	c := p.config
	name, named := p.settings[clusterName]
	if !named {
		p.unset(whole, clusterName)
	}
	c.Cluster = strings.ToLower(name.value)

	parameters := strings.ToLower(p.settings[communication].value)
	c.IPv4, c.IPv6 = !strings.Contains(parameters, "disableipv4"), strings.Contains(parameters, "enableipv6")

	c.AuthType, c.CredType, c.SlurmUser = p.settings[authType].value, p.settings[credType].value, p.settings[slurmUser].value
	c.StateDir = cmp.Or(p.settings[stateLocation].value, "/var/spool")
	c.Complete = !p.unmounted && !p.lost
	c.GresTypes = slurm.SplitList(p.settings[gresTypes].value)
	c.TreeTopology = strings.HasSuffix(strings.ToLower(p.settings[topologyPlugin].value), "tree")
	if count, ok := parseNumber(p.settings[maxNodeCount].value); ok {
		c.MaxNodes = int(min(count, hostlist.MaxHosts)) //nolint:gosec // Bounded by min.
	}

	c.ControllerTimeout = DefaultControllerTimeout
	if seconds, ok := p.number(slurmctldTimeout); ok {
		c.ControllerTimeout = time.Duration(seconds) * time.Second
	}
	c.ControllerPort = p.controllerPort()
	for _, addr := range p.controllerAddrs(whole) {
		if !slurm.IsHost(addr.value) {
			p.fail(addr.at, fmt.Sprintf("the controller's address %.80q is not a host name or an IP address", addr.value))
			p.tolerateLast()
		}
		c.Controllers = append(c.Controllers, slurm.Endpoint{Host: addr.value, Port: c.ControllerPort})
	}
	c.Accounting = p.accounting()
}

// unset reports the lack of a key that every slurm.conf needs.
func (p *parser) unset(whole position, key string) {
	if p.lost && !p.unmounted {
		p.fail(whole, key+" is not set in what could be read")
		return
	}
	p.missing(whole, key+" is not set")
}

// number returns a 16-bit setting, if it is set and valid.
func (p *parser) number(key string) (uint16, bool) {
	s, set := p.settings[key]
	number, valid := parseNumber(s.value)
	return uint16(min(number, infinite)), set && valid //nolint:gosec // Bounded by min.
}

// controllerPort returns the first port of N or N-M. slurmctld listens on all of them.
func (p *parser) controllerPort() uint16 {
	s, ok := p.settings[slurmctldPort]
	if !ok {
		return slurm.ControllerPort
	}
	firstText, lastText, isRange := strings.Cut(s.value, "-")
	first, firstErr := strconv.ParseUint(firstText, 10, 16)
	last, lastErr := strconv.ParseUint(lastText, 10, 16)
	if firstErr != nil || first == 0 || isRange && (lastErr != nil || last <= first) {
		p.fail(s.at, fmt.Sprintf("SlurmctldPort: %.80q is neither a port nor a rising range like 6817-6820", s.value))
		return slurm.ControllerPort
	}
	return uint16(first)
}

// controllerAddrs returns the hosts that clients dial, primary first.
func (p *parser) controllerAddrs(whole position) []setting {
	var addrs []setting
	if len(p.controllerHosts) > 0 {
		addrs = p.slurmctldHosts()
	} else {
		addrs = p.legacyHosts(whole)
	}
	if virtual, ok := p.settings[slurmctldAddr]; ok {
		return []setting{virtual}
	}
	return addrs
}

func (p *parser) slurmctldHosts() (addrs []setting) {
	for _, key := range []string{controlMachine, controlAddr, backupController, backupAddr} {
		if ignored, ok := p.settings[key]; ok {
			p.warn(ignored.at, key+" is ignored, because SlurmctldHost is set")
		}
	}
	seen := map[string]bool{}
	for _, host := range p.controllerHosts {
		name, addr, opened := strings.Cut(host.value, "(")
		addr, closed := strings.CutSuffix(addr, ")")
		if !opened {
			addr = name
		}
		switch {
		case opened != closed || strings.Contains(name+addr, ")"):
			p.fail(host.at, fmt.Sprintf("SlurmctldHost: %.80q is neither name nor name(address)", host.value))
		case seen[name]:
			p.fail(host.at, fmt.Sprintf("SlurmctldHost %.80q is listed twice", name))
		default:
			seen[name], p.config.Hosts = true, append(p.config.Hosts, name)
			addrs = append(addrs, setting{addr, host.at})
		}
	}
	return addrs
}

// legacyHosts reads the keys that SlurmctldHost replaced, which Slurm still accepts.
func (p *parser) legacyHosts(whole position) []setting {
	primary, ok := p.settings[controlMachine]
	if !ok {
		p.unset(whole, "SlurmctldHost")
		return nil
	}
	backup, hasBackup := p.settings[backupController]
	if hasBackup && backup.value == primary.value {
		p.fail(backup.at, "BackupController is the same host as ControlMachine")
	}
	if addr, ok := p.settings[controlAddr]; ok {
		primary = addr
	} else if strings.Contains(primary.value, ",") {
		p.fail(primary.at, "ControlMachine names several hosts, so ControlAddr must be set")
		return nil
	}
	if addr, ok := p.settings[backupAddr]; ok {
		if !hasBackup {
			p.missing(addr.at, "BackupAddr needs BackupController, which is not set")
		}
		backup = addr
	}
	if hasBackup {
		return []setting{primary, backup}
	}
	return []setting{primary}
}

func (p *parser) accounting() []slurm.Endpoint {
	if !strings.HasSuffix(strings.ToLower(p.settings[accountingType].value), "slurmdbd") {
		return nil
	}
	port, _ := p.number(accountingPort)
	primary := slurm.Endpoint{Host: "localhost", Port: port}.WithDefaultPort(slurm.AccountingPort)
	if host, ok := p.settings[accountingHost]; ok {
		primary.Host = host.value
	}
	if backup, ok := p.settings[accountingBackup]; ok {
		return []slurm.Endpoint{primary, {Host: backup.value, Port: primary.Port}}
	}
	return []slurm.Endpoint{primary}
}
