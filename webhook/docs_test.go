package webhook_test

import (
	"regexp"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheConfigurationsThatWeShowAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(expect.ReadFile(t, "../docs/configuration.md"), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	for _, example := range examples {
		configOf(t, example[1])
	}
}
