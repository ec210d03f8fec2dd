package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/slurm/sack"
)

// keyKinds are the flags of make-keys. Each names a Secret with one file.
var keyKinds = []struct {
	flag, file, about string
	make              func() ([]byte, error)
}{
	{"auth", sack.JWKSFile, "auth/slurm", func() ([]byte, error) {
		return fmt.Appendf(nil, `{"keys": [{"alg": "HS256", "kty": "oct", "kid": "first", "k": %q}]}`+"\n", base64.RawURLEncoding.EncodeToString(randomBytes(64))), nil
	}},
	{"jwt", "jwt.key", "auth/jwt", func() ([]byte, error) { return randomBytes(32), nil }},
	{"ssh-host", "key", "sshd", func() ([]byte, error) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		encoded, err := x509.MarshalECPrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), err
	}},
}

func randomBytes(count int) []byte {
	bytes := make([]byte, count)
	_, _ = rand.Read(bytes) // It never fails.
	return bytes
}

func makeKeysCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "make-keys", Args: cobra.NoArgs,
		Short: "Create the Secrets with a Slurm cluster's keys, unless they exist",
		Long:  "Create the Secrets with a Slurm cluster's keys, unless they exist. It reads and changes no Secret.",
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "where to create them (default: the context's)")
	var flags []string
	for _, kind := range keyKinds {
		command.Flags().String(kind.flag, "", "the name of a Secret with "+kind.file+", for "+kind.about)
		flags = append(flags, kind.flag)
	}
	command.MarkFlagsOneRequired(flags...)
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		client, namespace, err := cluster.connect()
		if err != nil {
			return err
		}
		for _, kind := range keyKinds {
			name := command.Flag(kind.flag).Value.String()
			if name == "" {
				continue
			}
			key, err := kind.make()
			if err != nil {
				return err
			}
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{kind.file: key}}
			switch _, err := client.CoreV1().Secrets(namespace).Create(command.Context(), secret, metav1.CreateOptions{}); {
			case apierrors.IsAlreadyExists(err):
				fmt.Fprintln(command.OutOrStdout(), "secret/"+name, "exists")
			case err != nil:
				return err
			default:
				fmt.Fprintln(command.OutOrStdout(), "secret/"+name, "created")
			}
		}
		return nil
	})
	return command
}
