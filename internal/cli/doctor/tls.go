package doctor

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"slices"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/internal/installation"
)

func (e examination) certificate(ctx context.Context) (Result, error) {
	return e.namedCertificate(ctx, installation.Webhook, "the serving certificate")
}

// namedCertificate checks a Certificate, which the messages call what.
func (e examination) namedCertificate(ctx context.Context, name, what string) (Result, error) {
	group := certmanagerv1.SchemeGroupVersion.String()
	if _, err := e.Client.Discovery().ServerResourcesForGroupVersion(group); apierrors.IsNotFound(err) {
		return failed("cert-manager is not installed", "install it, and then "+reapply), nil
	}
	content, err := e.Client.Discovery().RESTClient().Get().AbsPath("apis", group, "namespaces", e.Namespace, "certificates", name).Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return failed("there is no Certificate "+name, reapply), nil
	}
	var certificate certmanagerv1.Certificate
	if err == nil {
		err = json.Unmarshal(content, &certificate)
	}
	return checkCertificate(what, certificate.Status, time.Now(), "check that cert-manager runs, and "+e.command("describe certificate,issuer")), err
}

// renewalGrace is how long a renewal may take before it is overdue.
const renewalGrace = 10 * time.Minute

// checkCertificate checks the dates too: with cert-manager down, Ready stays true for ever.
func checkCertificate(what string, status certmanagerv1.CertificateStatus, now time.Time, fix string) Result {
	i := slices.IndexFunc(status.Conditions, func(c certmanagerv1.CertificateCondition) bool {
		return c.Type == certmanagerv1.CertificateConditionReady
	})
	switch {
	case i >= 0 && status.Conditions[i].Status != cmmeta.ConditionTrue:
		return failed(what+" is not ready: "+status.Conditions[i].Message, fix)
	case i < 0 || status.NotAfter == nil:
		return failed("cert-manager has not issued "+what, fix)
	case now.After(status.NotAfter.Time):
		return failed(what+" expired on "+day(status.NotAfter.Time), fix)
	case status.RenewalTime != nil && now.After(status.RenewalTime.Add(renewalGrace)):
		return Result{Status: Warning, Message: what + " is overdue for renewal, and expires on " + day(status.NotAfter.Time), Fix: fix}
	}
	return ok("ready, and valid until %s", day(status.NotAfter.Time))
}

func (e examination) caBundle(context.Context) (Result, error) {
	return checkBundle(e.Registered.ClientConfig.CABundle, time.Now()), nil
}

func (e examination) workloadCheck(ctx context.Context) (Result, error) {
	return e.validatingWebhook(ctx, "workloads.slurmgate.io", "a mistake in a workload shows only in its events", "webhook.checkWorkloads")
}

func (e examination) configCheck(ctx context.Context) (Result, error) {
	return e.validatingWebhook(ctx, "configmaps.slurmgate.io", "a mistake in a slurm.conf shows only when Slurm reads it", "webhook.checkConfigMaps")
}

// validatingWebhook matters because these webhooks fail open, so nothing else shows that one is broken.
func (e examination) validatingWebhook(ctx context.Context, name, risk, chartValue string) (Result, error) {
	off := Result{Status: Warning, Message: "it is off, so " + risk, Fix: "set the chart's " + chartValue}
	registration, err := e.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, installation.Registration, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return off, nil
	} else if err != nil {
		return Result{}, err
	}
	i := slices.IndexFunc(registration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == name })
	if i < 0 {
		return off, nil
	}
	result := checkBundle(registration.Webhooks[i].ClientConfig.CABundle, time.Now())
	if result.Status == OK {
		result.Message = "it is registered, with its CA"
	}
	return result, nil
}

// checkBundle leaves it to the dry run to show that the bundle signed what is served. That way no Secret is read.
func checkBundle(bundle []byte, now time.Time) Result {
	const fix = "check that cert-manager's cainjector runs, and that no deployment tool overwrites caBundle"
	authorities, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return failed("the webhook's registration has no CA", fix)
	}
	last := slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	if now.After(last.NotAfter) {
		return failed("the CA in the webhook's registration expired on "+day(last.NotAfter), fix)
	}
	return ok("injected, and valid until %s", day(last.NotAfter))
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
