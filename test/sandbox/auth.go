package sandbox

import (
	"crypto/rand"
	"fmt"
)

// Auth is a variant of the example: the annotation that names its Secret, that Secret, and the key's file in it.
type Auth struct{ Annotation, Secret, File, dir string }

// The variants.
var (
	AuthSlurm = Auth{"slurm.auth-secret", "slurm-auth", "slurm.jwks", ExampleDir}
	AuthMunge = Auth{"slurm.munge-secret", "munge", "munge.key", ExampleDir + "-munge"}
)

// Auth returns auth/slurm, if the suite's Slurm has it.
func (s Suite) Auth() Auth {
	if s == Slurm2205 {
		return AuthMunge
	}
	return AuthSlurm
}

// String returns the annotation as an entry of a YAML mapping.
func (a Auth) String() string { return a.Annotation + ": " + a.Secret }

// NewKey returns a random content for File.
func (a Auth) NewKey() string {
	secret := (rand.Text() + rand.Text())[:48]
	if a == AuthMunge {
		return secret
	}
	return fmt.Sprintf(`{"keys": [{"kid": "1", "kty": "oct", "alg": "HS256", "k": %q}]}`, secret)
}
