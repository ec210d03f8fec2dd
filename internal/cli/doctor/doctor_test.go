package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/controller/nodefeatures"
	"github.com/slurmgate/slurmgate/test/expect"
)

func says(t *testing.T, r Result, want string) {
	t.Helper()
	expect.Contains(t, fmt.Sprint(r.Status, ": ", r.Message), want)
	expect.Equal(t, r.Message+" has a fix", r.Fix != "", r.Status != OK)
}

func TestACertificateIsCheckedByItsDatesToo(t *testing.T) {
	const ready = "conditions: [{type: Ready, status: 'True'}]\n"
	for text, want := range map[string]string{
		"": "failed: cert-manager has not issued",
		"conditions: [{type: Ready, status: 'False', message: no issuer}]":              "failed: the serving certificate is not ready: no issuer",
		ready + "notAfter: '2025-12-31T00:00:00Z'":                                      "failed: the serving certificate expired on 2025-12-31",
		ready + "notAfter: '2026-01-09T00:00:00Z'\nrenewalTime: '2025-12-31T00:00:00Z'": "warning: the serving certificate is overdue",
		ready + "notAfter: '2026-03-01T00:00:00Z'\nrenewalTime: '2026-02-01T00:00:00Z'": "ok: ready, and valid until 2026-03-01",
	} {
		var status certmanagerv1.CertificateStatus
		expect.NoError(t, yaml.UnmarshalStrict([]byte(text), &status))
		says(t, checkCertificate("the serving certificate", status, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), "fix"), want)
	}
}

func TestABundleNeedsACAThatHasNotExpired(t *testing.T) {
	bundle, _, err := cert.GenerateSelfSignedCertKey("a", nil, nil)
	expect.NoError(t, err)
	says(t, checkBundle(nil, time.Now()), "failed: the webhook's registration has no CA")
	says(t, checkBundle(bundle, time.Now()), "ok: injected")
	says(t, checkBundle(bundle, time.Now().AddDate(2, 0, 0)), "failed: the CA in the webhook's registration expired")
}

func TestARefusedInputIsAFinding(t *testing.T) {
	says(t, judgeInputs(nil), "ok: ")
	problems := map[string]nodefeatures.Problem{"partitions-c": {Reason: nodefeatures.ReasonUnreadable, Message: "forbidden"}}
	says(t, judgeInputs(problems), "warning: labels do not follow partitions-c (forbidden)")
	problems["partitions-b"] = nodefeatures.Problem{Reason: "ClusterNameConflict", Message: "the name belongs to partitions-a"}
	says(t, judgeInputs(problems), "failed: labels do not follow partitions-b (the name belongs to partitions-a)")
}

func TestPublishedLabelsMustArriveOnTheirNode(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		node, value string
		written     time.Duration
		want        string
	}{
		"arrived":          {"a", "1", time.Hour, "ok: the labels of all 1"},
		"another value":    {"a", "2", time.Hour, "failed: published labels have not arrived on a, such as x=2 of the NodeFeature f"},
		"missing":          {"b", "", time.Hour, "failed: published labels have not arrived on b"},
		"just written":     {"b", "1", time.Second, "warning: new labels are on their way to b"},
		"the Node is gone": {"c", "1", time.Hour, "ok: "},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"x": "1"}}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
			object := nfd.NodeFeature{Spec: nfd.NodeFeatureSpec{Labels: map[string]string{"x": c.value}}, ObjectMeta: metav1.ObjectMeta{
				Name: "f", Labels: map[string]string{nfd.NodeFeatureObjNodeNameLabel: c.node},
				ManagedFields: []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: now.Add(-c.written)}}},
			}}
			says(t, judgePublished([]nfd.NodeFeature{object}, nodes, now), c.want)
		})
	}
}

func TestFreshLabelsNeedBothTheSourceAndNFD(t *testing.T) {
	// The second of two nodes has these.
	for has, want := range map[string]string{
		"label source worker": "ok: all 2 nodes",
		"label worker":        "failed: the node source does not run on b",
		"label source":        "failed: no nfd-worker runs on b",
		"label source taint":  "failed: no nfd-worker runs on b",
		"source taint":        "warning: NFD leaves out the tainted nodes b",
		"new-source worker":   "warning: the first labels are on their way to b",
		"source worker":       "failed: slurmgate.io/detected has not arrived on b",
	} {
		nodes := []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"slurmgate.io/detected": "true"}}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
		if strings.Contains(has, "label") {
			nodes[1].Labels = nodes[0].Labels
		}
		if strings.Contains(has, "taint") {
			nodes[1].Spec.Taints = []corev1.Taint{{}}
		}
		runs := func(part string) ages {
			switch {
			case strings.Contains(has, "new-"+part):
				return ages{"a": time.Hour, "b": time.Second}
			case strings.Contains(has, part):
				return ages{"a": time.Hour, "b": time.Hour}
			}
			return ages{"a": time.Hour}
		}
		says(t, judgeNodes(nodes, runs("source"), runs("worker"), "show"), want)
	}
}
