package conf_test

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

const head = "ClusterName=lab\nSlurmctldHost=ctl\n"

// parse reads /etc/slurm/slurm.conf from files, whose names are relative to that directory.
func parse(files map[string]string) *conf.Config {
	return conf.Parse("/etc/slurm/slurm.conf", func(path string) (io.ReadCloser, error) {
		name, inside := strings.CutPrefix(path, "/etc/slurm/")
		content, exists := files[name]
		switch {
		case !inside:
			return nil, conf.ErrNotMounted
		case !exists:
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(strings.NewReader(content)), nil
	})
}

func parseText(text string) *conf.Config { return parse(map[string]string{"slurm.conf": text}) }

func partitions(t *testing.T, config *conf.Config) map[string][]string {
	t.Helper()
	members, err := config.Partitions()
	expect.NoError(t, err)
	return members
}

// wantFirst checks that the first finding holds want, or that there is none if want is empty.
func wantFirst(t *testing.T, findings []conf.Finding, want string) {
	t.Helper()
	if (want == "") != (len(findings) == 0) || want != "" && !strings.Contains(findings[0].String(), want) {
		t.Errorf("got %.500q, want %q", findings, want)
	}
}

func TestVerdictsThatRealSlurmShares(t *testing.T) {
	for _, c := range slurmconfs.Cases {
		t.Run(c.Name, func(t *testing.T) {
			config := parse(c.Files)
			wantFirst(t, config.Errors, c.Error)
			wantFirst(t, config.Warnings, c.Warning)
			got := map[string]string{}
			for name, nodes := range partitions(t, config) {
				got[name] = strings.Join(nodes, " ")
			}
			delete(got, slurmconfs.Spare)
			if c.Error == "" && !maps.Equal(got, c.Partitions) {
				t.Errorf("partitions are %q, want %q", got, c.Partitions)
			}
		})
	}
}

func TestControllersAreWhatClientsDial(t *testing.T) {
	for lines, want := range map[string]string{
		"SlurmctldHost=a": "a:6817",
		"SlurmctldHost=a-0(a.svc)\nSlurmctldHost=b\nSlurmctldPort=7002-7005": "a.svc:7002,b:7002",
		"SlurmctldHost=a(fd00::1)":                                            "[fd00::1]:6817",
		"SlurmctldHost=a\nSlurmctldHost=b\nSlurmctldAddr=vip":                 "vip:6817",
		"BackupController=b\nControlMachine=a":                                "a:6817,b:6817",
		"ControlMachine=a,b\nControlAddr=x\nBackupController=c\nBackupAddr=y": "x:6817,y:6817",
		"ControlMachine=old\nSlurmctldHost=new":                               "new:6817",
	} {
		config := parseText("ClusterName=Lab\n" + lines)
		if got := slurm.JoinList(config.Controllers); got != want || config.Cluster != "lab" || len(config.Errors) > 0 {
			t.Errorf("%q gave %q, cluster %q and %v; want %q", lines, got, config.Cluster, config.Errors, want)
		}
	}
}

func TestAccountingNeedsSlurmdbd(t *testing.T) {
	const dbd = "AccountingStorageType=accounting_storage/slurmdbd\n"
	for lines, want := range map[string]string{
		"AccountingStorageHost=db": "",
		dbd:                        "localhost:6819",
		dbd + "AccountingStorageHost=a\nAccountingStorageBackupHost=b\nAccountingStoragePort=7": "a:7,b:7",
	} {
		if got := slurm.JoinList(parseText(head + lines).Accounting); got != want {
			t.Errorf("%q gave %q, want %q", lines, got, want)
		}
	}
}

func TestTimeoutAndAddressFamilies(t *testing.T) {
	if c := parseText(head); c.ControllerTimeout != 2*time.Minute || !c.IPv4 || c.IPv6 {
		t.Errorf("the defaults are %+v", c)
	}
	c := parseText(head + "SlurmctldTimeout=30\nCommunicationParameters=enableipv6,DisableIPv4")
	if c.ControllerTimeout != 30*time.Second || c.IPv4 || !c.IPv6 {
		t.Errorf("got %+v", c)
	}
}

func TestKeysOfOtherReleasesPass(t *testing.T) {
	c := parseText(head + "FastSchedule=1\nWarpDrive=on\nNodeName=a Flux=9 Feature=x\nPartitionName=p Nodes=feature{x}\n")
	wantFirst(t, slices.Concat(c.Errors, c.Warnings), "")
	if got := partitions(t, c)["p"]; !slices.Equal(got, []string{"a"}) {
		t.Errorf("feature{x} gave %q", got)
	}
	c = parseText(head + "WarpCore=a Power=9\n")
	wantFirst(t, c.Errors, "")
	wantFirst(t, c.Warnings, "Power shares a line with WarpCore")
	c = parseText(head + "NodeName=n[1-2] NodeAddr=a[1-3]\n")
	wantFirst(t, c.Errors, "")
	wantFirst(t, c.Warnings, "NodeAddr lists 3 hosts for 2 nodes")
}

func TestPairsThatHideInAValueGetAWarning(t *testing.T) {
	wantFirst(t, parseText(head+"NodeName=a\u00a0CPUs=4").Warnings, "has a no-break space")
	wantFirst(t, parseText(head+`NodeName="a CPUs=4"`).Warnings, "quote only the names")
}

func TestIncludeErrors(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"slurm.conf: the file does not exist":                                {},
		`slurm.conf:3: the included file "/etc/slurm/a.conf" does not exist`: {"slurm.conf": head + "Include a.conf\nPartitionName=p Nodes=n1"},
		"does not expand globs":                                              {"slurm.conf": head + "Include conf.d/*.conf"},
		"no ClusterName comes before it":                                     {"slurm.conf": "Include %c.conf\n" + head},
		"include cycle: /etc/slurm/a -> /etc/slurm/b -> /etc/slurm/a":        {"slurm.conf": head + "Include a", "a": "Include b", "b": "Include ./a"},
		`the included file "/etc/slurm/b" does not exist`:                    {"slurm.conf": head + "Include d/a", "d/a": "Include b", "d/b": ""},
		"a:1: the file is UTF-16":                                            {"slurm.conf": head + "Include a", "a": "\xff\xfeK\x00"},
	} {
		errs := parse(files).Errors
		wantFirst(t, errs, want)
		if len(errs) != 1 {
			t.Errorf("one error gave %q", errs)
		}
	}
}

func TestAFragmentIsToldOfItsIncludeAndOfItsClusterName(t *testing.T) {
	errs := parseText("SlurmctldHost=ctl\nInclude absent.conf\n").Errors
	wantFirst(t, errs, "does not exist")
	wantFirst(t, errs[1:], "ClusterName is not set in what could be read")
}

func TestAFileThatIsNotMountedMayDefineWhatIsMissing(t *testing.T) {
	c := parseText(head + "Include /opt/site/nodes.conf\nPartitionName=p Nodes=n1")
	wantFirst(t, c.Errors, "")
	if len(c.Warnings) != 2 {
		t.Errorf("warnings are %q, want the include and the node", c.Warnings)
	}
}

func TestAnIncludedPipeDoesNotBlock(t *testing.T) {
	dir := t.TempDir()
	path, err := slurmconfs.Case{Files: map[string]string{"slurm.conf": head + "Include pipe\n"}}.Write(dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantFirst(t, conf.Parse(path, conf.OpenFile).Errors, "not a regular file")
}

func TestLimitsAreExact(t *testing.T) {
	nested := func(depth int) map[string]string {
		files := map[string]string{"slurm.conf": head + "Include 1", fmt.Sprint(depth): ""}
		for i := 1; i < depth; i++ {
			files[fmt.Sprint(i)] = fmt.Sprint("Include ", i+1)
		}
		return files
	}
	wantFirst(t, parse(nested(16)).Errors, "")
	wantFirst(t, parse(nested(17)).Errors, "more than 16 deep")

	main := head + "Include a\n"
	padding := strings.Repeat("#", conf.MaxBytes-len(main))
	wantFirst(t, parse(map[string]string{"slurm.conf": main, "a": padding}).Errors, "")
	wantFirst(t, parse(map[string]string{"slurm.conf": main, "a": padding + "#"}).Errors, "over 16 MiB")

	const million = head + "NodeName=r[1-1000]n[1-1000]\nPartitionName=p Nodes=r[1-1000]n[1-1000]\n"
	wantFirst(t, parseText(million).Errors, "")
	wantFirst(t, parseText(million+"NodeName=x").Errors, "5: NodeName lines define more than 1,000,000 hosts")
	wantFirst(t, parseText(head+"NodeName="+strings.Repeat("n", 250)+"[10000-75535]\nNodeName="+strings.Repeat("m", 250)+"[1-999]").Errors, "4: names and addresses take more than 16 MiB")

	sets := func(count int) string {
		return head + slurmconfs.Repeat(count, "NodeSet=s%d Nodes=r[1-1000]n[1-1000]\n")
	}
	wantFirst(t, parseText(sets(10)).Errors, "")
	wantFirst(t, parseText(sets(10)+"NodeSet=s Nodes=a").Errors, "13: partitions and NodeSets list more than 10,000,000 hosts")

	includes := func(count int) map[string]string {
		return map[string]string{"slurm.conf": head + strings.Repeat("Include a\n", count), "a": ""}
	}
	wantFirst(t, parse(includes(conf.MaxIncludes)).Errors, "")
	wantFirst(t, parse(includes(conf.MaxIncludes+1)).Errors, "included more than 25,000 times")
}

func TestAFileIncludedOverAndOverCountsEachTime(t *testing.T) {
	files := map[string]string{"slurm.conf": head + "Include 1", "16": strings.Repeat("#", 4000)}
	for i := 1; i < 16; i++ {
		files[fmt.Sprint(i)] = strings.Repeat(fmt.Sprintln("Include", i+1), 10)
	}
	wantFirst(t, parse(files).Errors, "over 16 MiB")
}

func TestManyPartitionsOfManyNodesPassButAreNotListed(t *testing.T) {
	var text strings.Builder
	text.WriteString(head + "NodeName=n[1-50000] Feature=x\nNodeSet=s Feature=x\n")
	for i := range 50_000 {
		fmt.Fprintf(&text, "PartitionName=p%d Nodes=s\n", i)
	}
	config := parseText(text.String())
	wantFirst(t, config.Errors, "")
	_, err := config.Partitions()
	expect.ErrorContains(t, err, "too many to list")
}

func TestIncludesThatFanOutAreRefusedEarly(t *testing.T) {
	opened := 0
	config := conf.Parse("0", func(path string) (io.ReadCloser, error) {
		opened++
		content := ""
		if len(path) < 9 {
			content = strings.Repeat("Include "+path+"0\n", 10)
		}
		return io.NopCloser(strings.NewReader(content)), nil
	})
	wantFirst(t, config.Errors, "included more than 25,000 times")
	expect.Equal(t, "files opened", opened, conf.MaxIncludes+1)
}

func TestEachOf200PartitionsMayList20000Nodes(t *testing.T) {
	config := parseText(head + "NodeName=n[1-20200]\n" + slurmconfs.Repeat(200, "PartitionName=p%d Nodes=n[201-20199],n%[1]d\n"))
	wantFirst(t, config.Errors, "")
	layout, err := config.Layout()
	expect.NoError(t, err)
	expect.Equal(t, "partitions", len(layout.Partitions), 200)
	expect.Equal(t, "members of the last", len(layout.Partitions[199].Members), 20_000)
}

func TestALaterDefaultReplacesAnEarlierOne(t *testing.T) {
	got := partitions(t, parseText(head+`NodeName=DEFAULT Feature=x
NodeName=a
NodeName=DEFAULT Feature=y
NodeName=b
PartitionName=DEFAULT Nodes=feature{x}
PartitionName=p
PartitionName=DEFAULT Nodes=feature{y}
PartitionName=DEFAULT State=UP
PartitionName=q`))
	expect.Equal(t, "partitions", fmt.Sprint(got), "map[p:[a] q:[b]]")
}

// TestAllocationsGrowLinearly mixes lines that one line can make costly for many others.
func TestAllocationsGrowLinearly(t *testing.T) {
	shapes := []func(n int) string{
		func(n int) string {
			return "PartitionName=DEFAULT Nodes=" + strings.Repeat("a,", n) + "\n" + slurmconfs.Repeat(n, "PartitionName=d%d\n")
		},
		func(n int) string {
			return "NodeName=DEFAULT Feature=" + slurmconfs.Repeat(n, "f%d,") + "\n" + slurmconfs.Repeat(n, "NodeName=f%d\n")
		},
		func(n int) string {
			return fmt.Sprintf("NodeName=w[1-%d]\n", n) + slurmconfs.Repeat(n, "PartitionName=w%d Nodes=ALL\n")
		},
		func(n int) string { return slurmconfs.Repeat(n, "NodeName=l%d NodeAddr=l[1-60000]\n") },
		func(n int) string {
			return slurmconfs.Repeat(n, "NodeSet=s%d Nodes=a\n") + "NodeSet=top Nodes=a\n" + slurmconfs.Repeat(n, "PartitionName=s%d Nodes=top,s%[1]d\n")
		},
		func(n int) string { return "NodeName=c " + strings.Repeat("CPUs=1 \\\n", n) + "\n" },
	}
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.IntRange(0, len(shapes)-1), 1, 3, rapid.ID).Draw(t, "shapes")
		size := rapid.IntRange(20, 80).Draw(t, "size")
		allocated := func(n int) uint64 {
			text := head + "NodeName=a\n"
			for _, i := range chosen {
				text += shapes[i](n)
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			config := parseText(text)
			if _, err := config.Layout(); err != nil || len(config.Errors) > 0 {
				t.Fatal(err, config.Errors)
			}
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := allocated(size), allocated(8*size); large > 2*8*small {
			t.Fatalf("8 times the input took %d bytes in place of %d", large, small)
		}
	})
}

func TestTheReadyFileMayBeUTF16(t *testing.T) {
	for content, want := range map[string]bool{"True\n": true, "\ufefftrue\r\n": true, "\xff\xfet\x00r\x00u\x00e\x00\n\x00": true, "false": false, "": false} {
		expect.Equal(t, content, conf.IsReady([]byte(content)), want)
	}
}

func TestFindingsAreBounded(t *testing.T) {
	c := parseText(head + strings.Repeat("Epilog={X}\n", 500) + strings.Repeat("?\n", 500))
	if len(c.Errors) != 101 || len(c.Warnings) != 101 {
		t.Errorf("got %d errors and %d warnings, want 100 and a last word of each", len(c.Errors), len(c.Warnings))
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range slurmconfs.Cases {
		f.Add(c.Files["slurm.conf"])
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := parseText(text)
		for _, finding := range slices.Concat(c.Errors, c.Warnings) {
			if finding.Message == "" || finding.Line < 0 || finding.Line > strings.Count(text, "\n")+1 {
				t.Fatalf("a finding points nowhere: %+v", finding)
			}
		}
		if len(c.Errors)+len(c.Warnings) == 0 && len(c.Controllers) == 0 {
			t.Fatal("a file without findings has no controller")
		}
		members, _ := c.Partitions() // Too many is a fine answer.
		for name, nodes := range members {
			if !slices.IsSorted(nodes) {
				t.Fatalf("the nodes of %q are not sorted", name)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, nodes := range []int{500, 5_000, 50_000} {
		text := slurmconfs.Large(nodes)
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				parseText(text)
			}
		})
	}
}
