package hostlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpansion(t *testing.T) {
	for text, want := range map[string]string{
		"":              "",
		"a, b\tc,,":     "a b c",
		"n[08-10]":      "n08 n09 n10",
		"n[8-010]":      "n8 n9 n10",
		"n[1,3-4],m":    "n1 n3 n4 m",
		"r[1-2]n[1-2]":  "r1n1 r1n2 r2n1 r2n2",
		"n[1-2]-ib":     "n1-ib n2-ib",
		"node-1[09-10]": "node-109 node-110",
	} {
		list, err := Parse(text)
		got := slices.Collect(list.All())
		if err != nil || strings.Join(got, " ") != want || list.Len() != len(got) {
			t.Errorf("Parse(%q) = %q (Len %d), %v; want %q", text, got, list.Len(), err, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"n[1-2":                            "never closed",
		"n[2-1]":                           "backwards",
		"n[a-b]":                           "neither a number",
		"n[]":                              "neither a number",
		"n[-1]":                            "neither a number",
		"n[0-65536]":                       "65536 hosts",
		strings.Repeat("n", 255) + "[1-2]": "longer than 255",
		strings.Repeat("[1]", 1_000_000):   "longer than 255",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.20q) = %v, want %q", text, err, want)
		}
	}
}

func TestTheLimitIsExactAndNeedsNoExpansion(t *testing.T) {
	if list, err := Parse("r[1-1000]n[1-1000]"); err != nil || list.Len() != MaxHosts {
		t.Errorf("a full list gave %d, %v", list.Len(), err)
	}
	for _, text := range []string{"r[1-1000]n[1-1000],x", strings.Repeat("[1-65536]", 8)} {
		if _, err := Parse(text); !errors.Is(err, ErrTooMany) {
			t.Errorf("Parse(%q) = %v, want ErrTooMany", text, err)
		}
	}
}

func TestCostCoversTheTextOfTheNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`([a-z]{1,100}(\[1-[1-3]\]){0,5},{1,200}){1,4}`).Draw(t, "list")
		list, err := Parse(text)
		handled := len(strings.Join(slices.Collect(list.All()), ""))
		if err != nil || list.Cost() < list.Len() || 64*list.Cost() < max(handled, len(text)) {
			t.Fatalf("%d hosts of %d bytes cost %d: %v", list.Len(), handled, list.Cost(), err)
		}
	})
}

func TestCompressedHostsExpandToThemselves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var hosts, compressed []string
		for range rapid.IntRange(1, 4).Draw(t, "items") {
			prefix := rapid.StringMatching(`[a-z][a-z0-9-]{0,5}`).Draw(t, "prefix")
			suffix := rapid.StringMatching(`(-[a-z]{1,3})?`).Draw(t, "suffix")
			width := rapid.IntRange(1, 4).Draw(t, "width")
			numbers := rapid.SliceOfN(rapid.IntRange(0, 12), 1, 30).Draw(t, "numbers")
			var spans []string
			for start, i := 0, 0; i < len(numbers); i++ {
				hosts = append(hosts, fmt.Sprintf("%s%0*d%s", prefix, width, numbers[i], suffix))
				if i+1 == len(numbers) || numbers[i+1] != numbers[i]+1 {
					spans = append(spans, fmt.Sprintf("%0*d-%d", width, numbers[start], numbers[i]))
					start = i + 1
				}
			}
			compressed = append(compressed, prefix+"["+strings.Join(spans, ",")+"]"+suffix)
		}
		list, err := Parse(strings.Join(compressed, ","))
		if got := slices.Collect(list.All()); err != nil || !slices.Equal(got, hosts) {
			t.Fatalf("%q gave %q, %v; want %q", compressed, got, err, hosts)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a[1-3,07]b[2]c,d", "[", "a]b[1]", "n[9223372036854775807]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text)
		if err != nil || list.Len() > 5000 {
			return
		}
		hosts := slices.Collect(list.All())
		again, err := Parse(strings.Join(hosts, ","))
		if len(hosts) != list.Len() || err != nil || !slices.Equal(slices.Collect(again.All()), hosts) {
			t.Fatalf("%q has Len %d and hosts %q, which do not parse to themselves: %v", text, list.Len(), hosts, err)
		}
	})
}
