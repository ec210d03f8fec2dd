package sack

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/slurmgate/slurmgate/test/expect"
)

func entry(id, more string) string {
	return fmt.Sprintf(`{"kid": %q, "kty": "oct", "alg": "HS256", "k": %q%s}`, id, base64.StdEncoding.EncodeToString([]byte(id+strings.Repeat("\xff", 16))), more)
}

func jwks(entries ...string) string { return `{"keys": [` + strings.Join(entries, ",") + `]}` }

func keysOf(t *testing.T, entries ...string) Keys {
	t.Helper()
	keys, err := ParseKeys(JWKSFile, []byte(jwks(entries...)))
	expect.NoError(t, err)
	return keys
}

func TestTheDefaultKeySignsOrElseTheFirst(t *testing.T) {
	expect.Equal(t, "the first", keysOf(t, entry("a", `, "exp": 2000000000`), entry("b", ""))[0].id, "a")
	expect.Equal(t, "the default", keysOf(t, entry("a", ""), entry("b", `, "use": "Default"`))[0].id, "b")
}

func TestAFileIsReadAsPeopleWriteIt(t *testing.T) {
	want := keysOf(t, entry("a", ""))
	for name, spelling := range map[string]*strings.Replacer{
		"CRLF and tabs":   strings.NewReplacer(",", "\r\n\t,", "]}", "]}\r\n"),
		"base64url":       strings.NewReplacer("/", "_", "=", ""),
		"escaped slashes": strings.NewReplacer("/", `\/`),
		"other case":      strings.NewReplacer("oct", "OCT", "HS256", "hs256"),
		"trailing commas": strings.NewReplacer("}", ",}", "]", ",]"),
		"comments":        strings.NewReplacer("[", "[ /* rotated in May */", "]}", "]} // the end"),
	} {
		t.Run(name, func(t *testing.T) {
			keys, err := ParseKeys(JWKSFile, []byte(spelling.Replace(jwks(entry("a", "")))))
			expect.NoError(t, err)
			expect.Equal(t, "the same keys", keys.Equal(want), true)
		})
	}
}

func TestAFileThatWouldEndADaemonIsRefused(t *testing.T) {
	good := entry("a", "")
	for name, c := range map[string]struct{ content, want string }{
		"empty":        {"", "not JSON like"},
		"cut off":      {jwks(good)[:30], "not JSON like"},
		"no list":      {good, "not JSON like"},
		"no keys":      {jwks(), "not JSON like"},
		"deep":         {strings.Repeat("[", 1<<20), "not JSON like"},
		"a number":     {jwks(strings.Replace(good, `"a"`, "1", 1)), "key number 1 has no kid"},
		"capital KEYS": {strings.Replace(jwks(good), "keys", "KEYS", 1), "not JSON like"},
		"capital KID":  {jwks(strings.Replace(good, "kid", "KID", 1)), "key number 1 has no kid"},
		"twice":        {jwks(good, good), `two keys have the kid "a"`},
		"RSA":          {jwks(strings.Replace(good, "HS256", "RS256", 1)), `needs "kty": "oct" and "alg": "HS256"`},
		"short":        {jwks(entry("a", `, "k": "c2hvcnQ="`)), "not 16 bytes or more"},
		"two defaults": {jwks(entry("a", `, "use": "default"`), entry("b", `, "use": "default"`)), `two keys have "use"`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseKeys(JWKSFile, []byte(c.content))
			expect.ErrorContains(t, err, c.want)
		})
	}
}

func TestATokenHoldsOnlyForItsKeyItsReaderAndItsTime(t *testing.T) {
	a, b, now := entry("a", ""), entry("b", ""), time.Now()
	sign := func(reader uint32) string {
		token, err := keysOf(t, a)[0].sign(1, reader, nil, now)
		expect.NoError(t, err)
		return token
	}
	token := sign(math.MaxUint32)
	expect.Equal(t, "after a change of the default", keysOf(t, b, a).verify(token, now), true)
	expect.Equal(t, "after the key's removal", keysOf(t, b).verify(token, now), false)
	expect.Equal(t, "too late", keysOf(t, a).verify(token, now.Add(lifetime+time.Second)), false)
	expect.Equal(t, "for this user", keysOf(t, a).verify(sign(uint32(os.Getuid())), now), true)
	expect.Equal(t, "for another", keysOf(t, a).verify(sign(uint32(os.Getuid()+1)), now), false)
	expect.Equal(t, "unsigned", keysOf(t, a).verify(token[:strings.LastIndex(token, ".")+1], now), false)
}

func TestATokenNeedsTheMethodAndTheClaimsOfSlurm(t *testing.T) {
	keys, now := keysOf(t, entry("a", "")), time.Now()
	for name, c := range map[string]struct {
		method  jwt.SigningMethod
		without string
		want    bool
	}{
		"as a daemon signs it": {jwt.SigningMethodHS256, "", true},
		"another method":       {jwt.SigningMethodHS512, "", false},
		"no expiry":            {jwt.SigningMethodHS256, "exp", false},
		"no reader":            {jwt.SigningMethodHS256, "ruid", false},
		"no context":           {jwt.SigningMethodHS256, "context", false},
	} {
		t.Run(name, func(t *testing.T) {
			content := jwt.MapClaims{"exp": now.Unix(), "ruid": os.Getuid(), "context": "auth", "cluster": "lab"}
			delete(content, c.without)
			token, err := jwt.NewWithClaims(c.method, content).SignedString(keys[0].secret)
			expect.NoError(t, err)
			expect.Equal(t, "verified", keys.verify(token, now), c.want)
		})
	}
}

func request(kind uint32, body []byte) []byte {
	order := binary.BigEndian
	return append(order.AppendUint32(order.AppendUint32([]byte{42, 0}, uint32(len(body)+8)), kind), body...)
}

// The end-to-end tests have the real commands as clients.
func TestTheSocketIsPrivateAndSignsAsItsOwner(t *testing.T) {
	path, keys := t.TempDir()+"/run/"+Socket, keysOf(t, entry("a", ""))
	expect.WriteFile(t, path, "left over")
	listener, err := Listen(path)
	expect.NoError(t, err)
	defer listener.Close()
	go Serve(listener, func() Keys { return keys })
	info, err := os.Stat(path)
	expect.NoError(t, err)
	expect.Equal(t, "the mode", info.Mode().Perm(), 0o700)

	ask := func(kind uint32, body []byte) []byte {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		expect.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write(request(kind, body))
		expect.NoError(t, err)
		reply, err := io.ReadAll(conn)
		expect.NoError(t, err)
		return reply
	}
	packed := ask(createRequest, []byte("\xff\xff\xff\xff\x00\x00\x00\x04hash"))
	claims, err := base64.RawURLEncoding.DecodeString(strings.Split(string(packed[4:]), ".")[1])
	expect.NoError(t, err)
	expect.Contains(t, string(claims), fmt.Sprintf(`"uid":%d,`, os.Getuid()), `"payload":"aGFzaA=="`, `"ver":10752`)
	expect.Equal(t, "its own token", string(ask(verifyRequest, packed)), "\x00\x00\x00\x00")
	expect.Equal(t, "a cut one", string(ask(verifyRequest, packed[:len(packed)-2])), "\xff\xff\xff\xff")
}

func TestABadRequestGetsNoAnswer(t *testing.T) {
	whole := request(createRequest, make([]byte, 8))
	for _, bad := range [][]byte{nil, whole[:12], request(createRequest, nil), request(1, make([]byte, 8)), request(createRequest, make([]byte, maxRequest))} {
		expect.Equal(t, "the answer's size", len(answer(bytes.NewReader(bad), keysOf(t, entry("a", "")), time.Now())), 0)
	}
}

func TestLocalKeysAreFoundAsADaemonFindsThem(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SLURM_CONF", dir+"/slurm.conf")
	_, err := LocalKeys()
	expect.ErrorContains(t, err, "does not exist")
	signer := func() string {
		keys, err := LocalKeys()
		expect.NoError(t, err)
		return keys[0].id + "/" + string(keys[0].secret[:1])
	}
	expect.WriteFile(t, dir+"/"+KeyFile, "plain")
	expect.Equal(t, "slurm.key", signer(), "/p")
	expect.WriteFile(t, dir+"/"+JWKSFile, jwks(entry("a", "")))
	expect.Equal(t, "slurm.jwks", signer(), "a/a")
	expect.WriteFile(t, dir+"/named", jwks(entry("b", "")))
	t.Setenv(JWKSVariable, dir+"/named")
	expect.Equal(t, "the variable", signer(), "b/b")
}
