package admission

import "net/http"

// Requests that are larger than any usual Pod take turns, so that a burst of them fits the server's memory.
const (
	largeRequest = 128 << 10
	largeAtOnce  = 2
)

// throttleLarge never holds up a request of usual size.
func throttleLarge(next http.Handler) http.Handler {
	turns := make(chan struct{}, largeAtOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.ContentLength < 0 || request.ContentLength > largeRequest {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
			case <-request.Context().Done():
				return
			}
		}
		next.ServeHTTP(w, request)
	})
}
