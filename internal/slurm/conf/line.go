package conf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pairs is the content of one line.
type pairs []Pair

// get returns the value of key. As in Slurm, the last one wins.
func (ps pairs) get(key string) (string, bool) {
	for _, p := range slices.Backward(ps) {
		if p.is(key) {
			return p.Value, true
		}
	}
	return "", false
}

// readPairs hands a line to the reader of its kind. rest is the end of the line, if that is not Key=Value.
func (p *parser) readPairs(at position, ps pairs, rest string) {
	if !p.checkSyntax(at, ps, rest) {
		return
	}
	if p.visit != nil && !p.visit(Line{at.file, at.line, ps}) {
		p.stopped = true
		return
	}
	for _, each := range ps {
		p.checkValue(at, each)
	}
	switch strings.ToLower(ps[0].Key) {
	case "nodename":
		p.readNodes(at, ps)
	case "nodeset":
		p.readNodeSet(at, ps)
	case "partitionname":
		p.readPartition(at, ps)
	case "downnodes", "frontendname", "poweraction":
		// Records that say nothing about who is in the cluster.
	default:
		p.readSetting(at, ps)
	}
}

// checkSyntax reports whether a line is all pairs.
func (w *walker) checkSyntax(at position, ps pairs, rest string) bool {
	switch {
	case rest != "":
		w.lose(at, explainLeftover(ps, rest))
	case ps[0].is("Include"):
		w.lose(at, fmt.Sprintf(`Include takes no "="; write: Include %.80s`, ps[0].Value))
	default:
		return true
	}
	return false
}

func cutPairs(line string) (ps pairs, rest string) {
	for {
		p, rest, ok := cutPair(line)
		if !ok {
			return ps, strings.Trim(rest, space)
		}
		ps, line = append(ps, p), rest
	}
}

func explainLeftover(before pairs, rest string) string {
	if strings.Contains(rest, "\u00a0") {
		return fmt.Sprintf("%.80q has a no-break space, which Slurm does not take for a space; use a plain one", rest)
	}
	if _, _, ok := cutInclude(rest); ok && len(before) == 0 {
		return "Include must start in the first column"
	}
	if key, ok := strings.CutSuffix(rest, "="); ok && key != "" && strings.TrimFunc(strings.TrimRight(key, space), inKey) == "" {
		return fmt.Sprintf("%.80s has no value; give it one or remove it", rest)
	}
	if len(before) > 0 {
		return fmt.Sprintf("%.80q after %.80s is not Key=Value; a value with spaces needs double quotes", rest, before[len(before)-1].Key)
	}
	return fmt.Sprintf("%.80q is not Key=Value", rest)
}

// numberKeys are parsed as numbers by every release that knows them.
var numberKeys = []string{
	"AccountingStoragePort", "BatchStartTimeout", "CompleteWait", "FirstJobId", "HealthCheckInterval",
	"InactiveLimit", "KillWait", "MaxArraySize", "MaxJobCount", "MaxNodeCount", "MessageTimeout", "MinJobAge",
	"ResumeRate", "ResumeTimeout", "ReturnToService", "SlurmctldTimeout", "SlurmdPort", "SlurmdTimeout",
	"SuspendRate", "SuspendTimeout", "TreeWidth", "WaitTime",
	// On a NodeName line.
	"Boards", "CoresPerSocket", "CPUs", "RealMemory", "Sockets", "SocketsPerBoard", "ThreadsPerCore", "TmpDisk", "Weight",
}

func (p *parser) checkValue(at position, each Pair) {
	if _, isNumber := parseNumber(each.Value); !isNumber && slices.ContainsFunc(numberKeys, each.is) {
		p.fail(at, fmt.Sprintf("%s: %.80q is not a number%s", each.Key, each.Value, noBreakNote(each.Value)))
		return
	}
	p.checkText(at, each)
}

func noBreakNote(value string) string {
	if strings.Contains(value, "\u00a0") {
		return "; it has a no-break space, so use a plain one"
	}
	return ""
}

// checkText warns of values that are hardly what was meant, whatever their key.
func (w *walker) checkText(at position, each Pair) {
	switch {
	case each.detached && strings.Contains(each.Value, "="):
		w.warn(at, fmt.Sprintf("%.80s= is followed by a space, so Slurm takes %.80q as its value", each.Key, each.Value))
	case strings.Contains(each.Value, "\u00a0"):
		w.warn(at, fmt.Sprintf("%.80s: %.80q has a no-break space, which Slurm takes for part of the value", each.Key, each.Value))
	case each.is("NodeName") && strings.Contains(each.Value, "="):
		w.warn(at, fmt.Sprintf("NodeName: Slurm takes all of %.80q for names of nodes; quote only the names", each.Value))
	case isPlaceholder(each.Value):
		w.warn(at, fmt.Sprintf("%.80s: %.80q looks like a template's placeholder that was never filled in", each.Key, each.Value))
	}
}

// infinite is what Slurm stores for INFINITE in a 16-bit setting.
const infinite = 0xffff

// parseNumber reads what Slurm does: C's strtoul in any base, with k for 1024.
func parseNumber(text string) (uint64, bool) {
	text = strings.ToLower(strings.TrimPrefix(strings.TrimLeft(text, space), "+"))
	if text == "infinite" || text == "unlimited" {
		return infinite, true
	}
	if text == "" {
		return 0, true
	}
	if text[0] < '0' || text[0] > '9' {
		return 0, false
	}
	digits, _, kilo := strings.Cut(text, "k")
	number, err := strconv.ParseUint(digits, 0, 64)
	if kilo {
		number *= 1024
	}
	return number, err == nil
}

// isPlaceholder recognises {NAME}, ${NAME}, {{ name }}, <NAME> and @NAME@.
func isPlaceholder(value string) bool {
	return strings.HasPrefix(value, "{") || strings.Contains(value, "${") || strings.Contains(value, "{{") ||
		len(value) > 2 && (value[0] == '<' && strings.Contains(value, ">") || value[0] == '@' && strings.HasSuffix(value, "@"))
}
