package webhook_test

import (
	"regexp"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestEveryAnnotationIsInTheManual(t *testing.T) {
	page := expect.ReadFile(t, "../docs/annotations.md")
	for _, key := range annotations.Keys() {
		expect.Contains(t, page, "`"+key+"`")
	}
}

func TestTheConfigurationsThatWeShowAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(expect.ReadFile(t, "../docs/configuration.md")+expect.ReadFile(t, "../docs/templates.md"), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	for _, example := range examples {
		configOf(t, example[1])
	}
}
