// Package expect holds the few assertions that tests all over the project share.
package expect

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// timeout bounds a wait that should end at once. It is long because it only
// ever runs out in a test that fails anyway.
const timeout = 3 * time.Minute

// NoError ends the test if err is not nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal checks a value, which what describes.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Contains checks that text holds each of wants.
func Contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// ErrorContains checks that err is an error whose text holds each of wants.
func ErrorContains(t testing.TB, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", wants)
	}
	Contains(t, err.Error(), wants...)
}

// Eventually waits until the text that get returns contains want. For numbers, use EventuallyEqual.
func Eventually(t testing.TB, want string, get func() string) {
	t.Helper()
	if got, ok := poll(get, func(got string) bool { return strings.Contains(got, want) }); !ok {
		t.Fatalf("%q never appeared in:\n%s", want, got)
	}
}

// EventuallyEqual waits until get returns want.
func EventuallyEqual[T comparable](t testing.TB, what string, get func() T, want T) {
	t.Helper()
	if got, ok := poll(get, func(got T) bool { return got == want }); !ok {
		t.Fatalf("%s, after %v:\n got %v\nwant %v", what, timeout, got, want)
	}
}

func poll[T any](get func() T, done func(T) bool) (last T, ok bool) {
	start := time.Now()
	deadline := start.Add(timeout)
	// Many checks run kubectl, so a wait that lasts asks less often.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond+time.Since(start)/10, 2*time.Second) {
		last = get()
		if done(last) {
			return last, true
		}
		if time.Now().After(deadline) {
			return last, false
		}
		time.Sleep(pause)
	}
}

// WriteFile writes a file in one step, making its directory if need be.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	NoError(t, os.WriteFile(path+".new", []byte(content), 0o600))
	NoError(t, os.Rename(path+".new", path))
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	NoError(t, err)
	return string(content)
}

// Buffer collects the output of goroutines while a test reads it.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Soak returns short, or under make soak long.
func Soak(short, long int) int {
	if os.Getenv("SOAK") != "" {
		return long
	}
	return short
}
