package report

import (
	"encoding/json"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// storedReport has every field that release f08d572 wrote to the ConfigMap.
const storedReport = `{"version":1,"updated":"2026-01-01T00:03:00Z","listed":"2026-01-01T00:02:00Z","called":"2026-01-01T00:01:00Z","error":"no answer","warnings":["no size"],` +
	`"pools":[{"name":"a100","max":4,"template":null,"target":3,"ordered":1,"joining":1,"joiningSince":"2026-01-01T00:00:00Z",` +
	`"failed":1,"lastFailure":{"time":"2026-01-01T00:00:00Z","reason":"out of stock"}}],` +
	`"starting":[{"name":"a100-1","pool":"a100","created":"2026-01-01T00:00:00Z","reason":"no driver","overdue":true}]}`

func TestAStoredReportIsReadWhole(t *testing.T) {
	var r Report
	expect.NoError(t, json.Unmarshal([]byte(storedReport), &r))
	again, err := json.Marshal(r)
	expect.NoError(t, err)
	expect.Equal(t, "the report, stored again", string(again), storedReport)
}
