package admission

import "net/http"

// Requests that are larger than any usual Pod take turns, so that a burst of them fits the server's memory.
const (
	largeRequest = 128 << 10
	largeAtOnce  = 2
)

// throttleLarge never holds up a request of usual size.
func throttleLarge(next http.Handler) http.Handler {
	throttled := throttle(largeAtOnce, next)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.ContentLength < 0 || request.ContentLength > largeRequest {
			throttled.ServeHTTP(w, request)
		} else {
			next.ServeHTTP(w, request)
		}
	})
}

// throttle drops a request whose sender gives up while it waits.
func throttle(atOnce int, next http.Handler) http.Handler {
	turns := make(chan struct{}, atOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			next.ServeHTTP(w, request)
		case <-request.Context().Done():
		}
	})
}
