package explain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Exec runs a command in a container. If the command fails, the error is an exec.ExitError.
type Exec func(ctx context.Context, pod *corev1.Pod, container string, command []string) (stdout, stderr string, err error)

// PodExec returns the Exec that works as kubectl exec does.
func PodExec(config *rest.Config, client kubernetes.Interface) Exec {
	return func(ctx context.Context, pod *corev1.Pod, container string, command []string) (string, string, error) {
		url := client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
			VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
		// Some proxies pass only WebSockets, and a role that has only the verb create allows only SPDY.
		webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(config, http.MethodGet, url.String())
		spdy, spdyErr := remotecommand.NewSPDYExecutor(config, http.MethodPost, url)
		executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
			return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
		})
		if err := errors.Join(webSocketErr, spdyErr, err); err != nil {
			return "", "", err
		}
		var stdout, stderr strings.Builder
		done := make(chan error, 1)
		// The handshake does not end with ctx, and a kubelet that hangs never finishes it.
		go func() {
			done <- executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
		}()
		select {
		case err = <-done:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return "", "", context.Cause(ctx)
		}
		if _, exited := errors.AsType[exec.ExitError](err); err != nil && !exited && isExecDenied(ctx, client, pod) {
			err = errExecDenied
		}
		return stdout.String(), stderr.String(), err
	}
}

var errExecDenied = errors.New("you may not exec into its Pod")

// isExecDenied asks, because SPDY gives a refusal only as text.
func isExecDenied(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) bool {
	right := &authorizationv1.ResourceAttributes{Namespace: pod.Namespace, Name: pod.Name, Verb: "create", Resource: "pods", Subresource: "exec"}
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: right}}, metav1.CreateOptions{})
	return err == nil && !review.Status.Allowed
}

// commandError is from a Slurm command that did run, and failed.
type commandError struct{ program, said string }

func (e commandError) Error() string { return fmt.Sprintf("%s says: %.300s", e.program, e.said) }

var errNoAnswer = commandError{"Slurm", "nothing within " + askTimeout.String()}

// podCommands runs Slurm's commands in a Pod's Slurm container.
type podCommands struct {
	exec Exec
	pod  *corev1.Pod
}

// run is a scontrol.Cluster.
func (p *podCommands) run(ctx context.Context, program string, args ...string) (string, error) {
	container := kube.SlurmContainer(p.pod)
	prefix := []string{"env", scontrol.TimeFormat}
	for _, daemon := range []slurm.Daemon{slurm.Slurmd, slurm.Slurmctld} {
		if file := daemon.Options(kube.CommandLine(container, daemon))["-f"]; strings.HasPrefix(file, "/") {
			prefix = append(prefix, "SLURM_CONF="+file)
		}
	}
	stdout, stderr, err := p.exec(ctx, p.pod, container.Name, slices.Concat(prefix, []string{program}, args))
	// The codes from 126 on are for a program that could not be started. Some runtimes give no code for that.
	const cannotStart = 126
	exit, exited := errors.AsType[exec.ExitError](err)
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, errExecDenied):
		return stdout, err
	case exited && exit.ExitStatus() < cannotStart:
		return stdout, commandError{program, strings.Join(strings.Fields(fmt.Sprintf("%.300s %.300s", stderr, stdout)), " ")}
	}
	return "", fmt.Errorf("%s cannot be run in the container %s, which needs it and env: %w", program, container.Name, err)
}
