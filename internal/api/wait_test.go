package api_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAWaitIsASentenceAndItsCodes(t *testing.T) {
	w := api.Wait{For: api.Controller, Reason: api.Reason{Cause: api.NotResolved, Target: "ctl:6817", Message: "ctl:6817 does not resolve"}}
	expect.Equal(t, "the sentence", w.Sentence(), "waiting for the controller: ctl:6817 does not resolve")
	expect.Equal(t, "the line", w.String(), w.Sentence()+" [reason=Controller/NotResolved target=ctl:6817]")
}

func TestAWaitIsReadBackWhateverItsTextsHold(t *testing.T) {
	texts := rapid.Map(rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{" [reason=", " target=", "]", `"`, `\`, ": ", "\n", "\xff"}))),
		func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		want := api.Wait{For: api.Config, Reason: api.Reason{Cause: api.Missing, Target: texts.Draw(t, "target"), Message: texts.Draw(t, "message")}}
		got, ok := api.ParseWait("2026/01/02 03:04:05.000006 " + want.String())
		want.Message = strings.ReplaceAll(want.Message, "\n", " ")
		if !ok || got != want {
			t.Fatalf("got %q, %v", got, ok)
		}
	})
}
