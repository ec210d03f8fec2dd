package reconfigure

import (
	"encoding/json"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// storedRecord has every field that release f08d572 wrote to the Lease.
const storedRecord = `{"release":2411,"files":{"/etc/slurm/slurm.conf":"0123456789abcdef"},"configMaps":["slurm-conf"],` +
	`"running":{"digest":"1123456789abcdef","settings":{"ClusterName":"a51146d38077ff99","SlurmctldHost":"b37e41bd4c4d1d5e"},"findings":["2123456789abcdef"],"includes":["hosts.conf"]},` +
	`"since":{"/etc/slurm/hosts.conf":"2026-01-01T00:00:00Z"},"gpuLines":"2026-01-02T00:00:00Z","edited":true,` +
	`"attempt":{"digest":"3123456789abcdef","count":2,"at":"2026-01-03T00:00:00Z"},` +
	`"repeat":{"after":"2026-01-04T00:00:00Z","always":true,"late":["uid"]},"told":"4123456789abcdef"}`

func TestAStoredRecordIsReadWhole(t *testing.T) {
	var rec record
	expect.NoError(t, json.Unmarshal([]byte(storedRecord), &rec))
	expect.Equal(t, "the record, stored again", encode(rec), storedRecord)

	// If the digests of the same settings changed, an upgrade would look like an edit that needs a restart.
	o, _ := readOutline("/etc/slurm/slurm.conf", files{
		"/etc/slurm/slurm.conf": "ClusterName=Lab\nInclude hosts.conf\n", "/etc/slurm/hosts.conf": "SlurmctldHost=ctl\n",
	}.opener(nil))
	expect.Equal(t, "the settings that changed", len(changedRules(rec.Running.Settings, restartSettings(o, rec.Release), rec.Release)), 0)
}
