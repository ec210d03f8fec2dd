package sack

import (
	"math"
	"os"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// anyUser, as a token's reader, lets every user verify the token.
	anyUser = math.MaxUint32
	// lifetime is Slurm's default for a token.
	lifetime = 5 * time.Minute
)

// claims are the content of a credential of auth/slurm, which is a JSON Web Token.
type claims struct {
	jwt.RegisteredClaims
	// Version is the version of Slurm's protocol that the command speaks.
	Version uint16 `json:"ver"`
	// Reader is the only user who may verify the token. It is a pointer so that a missing claim does not mean root.
	Reader  *uint32 `json:"ruid"`
	Context string  `json:"context"`
	UID     int64   `json:"uid"`
	GID     int64   `json:"gid"`
	Host    string  `json:"host"`
	Payload []byte  `json:"payload,omitempty"`
}

// sign returns a credential of this process's user.
func (k key) sign(version uint16, reader uint32, payload []byte, now time.Time) (string, error) {
	host, _ := os.Hostname() // Slurm accepts an empty host name.
	host, _, _ = strings.Cut(host, ".")
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, claims{
		RegisteredClaims: jwt.RegisteredClaims{IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime))},
		Version:          version,
		Reader:           &reader,
		Context:          "sack",
		UID:              int64(os.Getuid()),
		GID:              int64(os.Getgid()),
		Host:             host,
		Payload:          payload,
	})
	if k.id != "" {
		token.Header["kid"] = k.id
	}
	return token.SignedString(k.secret)
}

// verify reports whether one of the keys has signed the token, and this process's user may read it now.
func (keys Keys) verify(token string, now time.Time) bool {
	var secrets jwt.VerificationKeySet
	for _, k := range keys {
		secrets.Keys = append(secrets.Keys, k.secret)
	}
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return secrets, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}),
		jwt.WithExpirationRequired(),
		jwt.WithLeeway(time.Second), // Slurm still accepts a token during the second in which it expires.
		jwt.WithTimeFunc(func() time.Time { return now }))
	mayRead := c.Reader != nil && (*c.Reader == anyUser || int64(*c.Reader) == int64(os.Getuid()))
	return err == nil && mayRead && (c.Context == "auth" || c.Context == "sack")
}
