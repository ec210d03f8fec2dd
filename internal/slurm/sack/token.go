package sack

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// anyUser lets everybody verify a token.
	anyUser = "4294967295"
	// lifetime is Slurm's default.
	lifetime = 5 * time.Minute
)

func (k key) signature(text string) string {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// sign returns a credential of this process's user, which is a JSON Web Token. Only the user reader may verify it.
func (k key) sign(version uint16, reader uint32, payload []byte, now time.Time) string {
	header := `{"alg":"HS256","typ":"JWT"`
	if k.id != "" {
		header += `,"kid":` + quote(k.id)
	}
	host, _ := os.Hostname() // Slurm takes an empty one.
	host, _, _ = strings.Cut(host, ".")
	claims := fmt.Sprintf(`{"iat":%d,"exp":%d,"ver":%d,"ruid":%d,"context":"sack","uid":%d,"gid":%d,"host":%s`,
		now.Unix(), now.Add(lifetime).Unix(), version, reader, os.Getuid(), os.Getgid(), quote(host))
	if len(payload) > 0 {
		claims += `,"payload":` + quote(base64.StdEncoding.EncodeToString(payload))
	}
	text := base64.RawURLEncoding.EncodeToString([]byte(header+"}")) + "." + base64.RawURLEncoding.EncodeToString([]byte(claims+"}"))
	return text + "." + k.signature(text)
}

// verify reports whether one of the keys has signed a token that this process's user may read now. Whatever its header says, only HS256 is tried.
func (keys Keys) verify(token string, now time.Time) bool {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || !slices.ContainsFunc(keys, func(k key) bool {
		return hmac.Equal([]byte(k.signature(parts[0]+"."+parts[1])), []byte(parts[2]))
	}) {
		return false
	}
	content, err := base64.RawURLEncoding.DecodeString(parts[1])
	claims, ok := parseJSON(content)
	expires, _ := strconv.ParseInt(claims.fields["exp"].literal, 10, 64) // Zero is long past.
	reader, context := claims.fields["ruid"].literal, claims.fields["context"].text
	return err == nil && ok && expires >= now.Unix() && (reader == anyUser || reader == strconv.Itoa(os.Getuid())) && (context == "auth" || context == "sack")
}
