package slurm

import (
	"fmt"
	"strings"
	"time"
)

// SplitList splits at commas, trims each item and drops the empty ones.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// JoinList is the reverse of SplitList.
func JoinList[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ",")
}

// ParseTimeout reads a duration such as 90s or 15m, or bare seconds. Zero
// means no limit.
func ParseTimeout(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	duration := strings.ToLower(text)
	if strings.Trim(duration, "0123456789.") == "" {
		duration += "s"
	}
	timeout, err := time.ParseDuration(duration)
	if err != nil || timeout < 0 {
		return 0, fmt.Errorf("%.80q is not a time limit; write it like 90s, 15m or 600, or 0 for none", text)
	}
	return timeout, nil
}

// Dependencies is what a Pod waits for besides its configuration and its controller.
type Dependencies struct {
	// Accounting stands for the slurmdbd that slurm.conf names.
	Accounting bool
	Endpoints  []Endpoint
}

// ParseDependencies reads a list whose items are "accounting" or host:port.
func ParseDependencies(text string) (Dependencies, error) {
	var deps Dependencies
	for _, item := range SplitList(text) {
		if strings.EqualFold(item, string(Accounting)) {
			deps.Accounting = true
			continue
		}
		endpoint, err := ParseEndpoint(item)
		if err != nil {
			return Dependencies{}, err
		}
		if endpoint.Port == 0 {
			return Dependencies{}, fmt.Errorf("%.80q has no port; use accounting, or host:port like mariadb:3306", item)
		}
		deps.Endpoints = append(deps.Endpoints, endpoint)
	}
	return deps, nil
}

// String returns the form that ParseDependencies reads.
func (d Dependencies) String() string {
	list := JoinList(d.Endpoints)
	if d.Accounting {
		list = strings.TrimSuffix(string(Accounting)+","+list, ",")
	}
	return list
}
