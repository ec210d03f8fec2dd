package reconfigure

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
	"github.com/slurmgate/slurmgate/test/expect"
)

func (g *rig) elasticWorkers() {
	have := func(gres string) {
		pools := powersave.Pools{}
		pools.Add("burst-0", gres)
		g.reconciler.SetPools(pools)
	}
	written := g.configMap("conf").Data["slurm.conf"]
	have("gpu:h100:1")
	g.expect(promised, once, reconfigured)
	expect.Contains(g.t, g.Loaded(), written, "\nResumeProgram=/bin/true\n", "\nGresTypes=gpu\n", "\nPrologSlurmctld=")
	expect.Equal(g.t, "the user's file", g.configMap("conf").Data["slurm.conf"], written)

	// The next controller has the lines before it knows the workers, and they outlast an edit.
	g.replacePod("24.11.5")
	g.expect(long, "")
	g.edit("slurm.conf", good+"ResumeTimeout=7\n")
	g.expect(promised, once, reconfigured)
	expect.Contains(g.t, g.Loaded(), "KillWait=31\nResumeTimeout=7\n", "\nSuspendProgram=/bin/true\nSuspendTime=")

	have("gpu:l4:1")
	g.run(time.Millisecond)
	expect.Equal(g.t, "the new type is provided for during its trial", g.reconciler.Provides("burst-0", "gpu:l4:1"), false)
	g.expect(promised, once, reconfigured+" for the change of gres.conf")
	expect.Equal(g.t, "it is afterwards", g.reconciler.Provides("burst-9", "gpu:l4:8"), true)
	expect.Contains(g.t, g.configMap(copied).Data["gres.conf"], "Type=h100", "Type=l4")
	have("gpu:l4:2")
	g.expect(long, "")

	// An admin deletes the copy while slurmctld is down, and the relay makes it again.
	g.restart()
	g.SetUnreachable(true)
	expect.NoError(g.t, g.server.Client.Delete(g.t.Context(), g.configMap(copied)))
	g.create(&corev1.ConfigMap{ObjectMeta: g.meta(copied), Data: g.configMap("conf").Data})
	g.run(time.Second)
	expect.Contains(g.t, g.configMap(copied).Data["gres.conf"], "Type=h100", "Type=l4")
	g.SetUnreachable(false)
	g.expect(long, "")

	g.reconciler.SetPools(powersave.Pools{})
	g.expect(promised, once, reconfigured)
	expect.Equal(g.t, "slurm.conf", g.Loaded(), good+"ResumeTimeout=7\n")
	expect.Equal(g.t, "gres.conf", g.configMap(copied).Data["gres.conf"], "")
}
