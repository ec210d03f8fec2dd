package database

import (
	"fmt"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheGuardReachesTheDatabaseAsSlurmdbdDoes(t *testing.T) {
	for content, want := range map[string]string{
		"storagehost = db\r\nStorageUser=slurm\r\nStoragePass=\"a \\#b\" # comment\r\n": "tcp db:3306 slurm a #b slurm_acct_db",
		"StorageHost=db\nStoragePort=1\nStorageLoc=jobs\nInclude password.conf":         "tcp db:1 root included jobs",
		"StorageHost=db\nStorageParameters=ssl_ca=/ca":                                  "the guard does not use the certificates in StorageParameters",
	} {
		t.Run(want, func(t *testing.T) {
			dir := t.TempDir()
			expect.WriteFile(t, dir+"/slurmdbd.conf", content)
			expect.WriteFile(t, dir+"/password.conf", "StoragePass=included")
			config, name, err := readConfig(dir + "/slurmdbd.conf")
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprint(config.Net, " ", config.Addr, " ", config.User, " ", config.Passwd, " ", name)
			}
			expect.Equal(t, "the settings", got, want)
		})
	}
}
