package lint

import "strings"

// checkCgroups judges cgroup.conf, which slurmctld and slurmd read whether or not a plugin uses it.
func (c *checker) checkCgroups() {
	s := c.readSide(cgroupConf)
	c.readBy(reading{surely: true}, func() { c.checkSide(s, cgroupConf) })

	var plugin setting
	for _, line := range s.lines {
		if first := line.Pairs[0]; strings.EqualFold(first.Key, "CgroupPlugin") {
			plugin = setting{line, first.Value}
		}
	}
	if plugin.value != "disabled" || !s.complete || !c.config.Complete {
		return
	}
	f := &c.file
	if f.get("ProctrackType") == "" && !c.hasErrorAt(plugin.at) {
		c.report(plugin.at, refusal("CgroupPlugin: with disabled, slurmd cannot start the default ProctrackType, proctrack/cgroup; set ProctrackType=proctrack/linuxproc in slurm.conf"))
	}
	for _, user := range []struct{ key, instead string }{
		{"ProctrackType", "proctrack/linuxproc"}, {"TaskPlugin", "task/affinity or task/none"}, {"JobAcctGatherType", "jobacct_gather/linux"},
	} {
		if f.has(user.key, "cgroup") {
			c.report(f.settings[strings.ToLower(user.key)].at, refusal("%s: slurmd cannot start a cgroup plugin, because cgroup.conf has CgroupPlugin=disabled; use %s", user.key, user.instead))
		}
	}
}
