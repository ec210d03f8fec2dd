package slurmtest

import (
	"cmp"
	"fmt"
	"os"
	"time"
)

// configuration is the slurm.conf of slurmctld, and that of the commands.
type configuration struct {
	version, controllers, commands string
	// loaded is the content that slurmctld has read.
	loaded string
	// boot grows by a second at each start, and from 23.11 at each reconfigure.
	boot time.Time
}

// Start is a start of slurmctld, which reads the file controllers. The commands read their own file at each call. Includes are not followed.
func (s *Slurm) Start(version, controllers, commands string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config = configuration{version, controllers, commands, contentOf(controllers), cmp.Or(s.config.boot, time.Now()).Add(time.Second)}
	s.loadPartitions()
}

// Loaded returns the slurm.conf that slurmctld runs with.
func (s *Slurm) Loaded() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config.loaded
}

func contentOf(file string) string {
	content, _ := os.ReadFile(file) //nolint:gosec // A cluster need not have the file.
	return string(content)
}

func (c *configuration) reload() {
	if c.loaded = contentOf(c.controllers); cmp.Or(c.version, "24.11") >= "23.11" {
		c.boot = c.boot.Add(time.Second)
	}
}

// String returns its lines of scontrol show config.
func (c *configuration) String() string {
	hash := "Match"
	if c.loaded != contentOf(c.commands) {
		hash = "Different Ours=0x7b732513 Slurmctld=0x3b6417e4"
	}
	return fmt.Sprintf("BOOT_TIME               = %s\nHASH_VAL                = %s\nSLURM_VERSION           = %s\n", printTime(c.boot, "None"), hash, cmp.Or(c.version, "24.11.5"))
}
