package fakecherry

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// Fault answers one request in place of the API, which is next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Next has the coming requests of a method meet these faults, one each.
func (c *Cloud) Next(method string, faults ...Fault) {
	c.With(func(*State) { c.faults[method] = append(c.faults[method], faults...) })
}

// Refuse answers with an error, and does nothing.
func Refuse(status int, message string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, message) }
}

// Hang gives no answer for as long as the client waits.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client goes.
	<-r.Context().Done()
}

// Cut ends the connection.
func Cut(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// AcceptThen carries the request out, and then answers with a fault.
func AcceptThen(fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		fault(w, r, next)
	}
}
