package fakecherry

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// Failure answers one request in place of the API, which is next.
type Failure func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Next answers the coming requests of a method with these failures, one each.
func (c *Cloud) Next(method string, failures ...Failure) {
	c.With(func(*State) { c.failures[method] = append(c.failures[method], failures...) })
}

// Refuse answers with an error, and does nothing.
func Refuse(status int, message string) Failure {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, message) }
}

// Hang gives no answer for as long as the client waits.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client goes.
	<-r.Context().Done()
}

// Cut ends the connection.
func Cut(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// AcceptThen carries the request out, and then answers with a failure.
func AcceptThen(failure Failure) Failure {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		failure(w, r, next)
	}
}
