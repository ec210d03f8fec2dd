package webhook

import (
	"bytes"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// longestUsual bounds what a request can have set aside for it before it has been sent.
const longestUsual = 256 << 10

// reviewer is controller-runtime's webhook with a short cut. That one passes over
// a request four times to unwrap it, which takes longer than injecting the Pod.
type reviewer struct{ *admission.Webhook }

// reviewing speaks AdmissionReview for a handler. Left to itself it would
// derive a logger for each request, and keep them all until a global one is set.
func reviewing(handle admission.HandlerFunc, log logr.Logger) reviewer {
	return reviewer{&admission.Webhook{Handler: handle, LogConstructor: func(logr.Logger, *admission.Request) logr.Logger { return log }}}
}

// ServeHTTP leaves all but the API server's usual requests to controller-runtime.
func (r reviewer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	review, usual := unwrap(request)
	if !usual {
		r.Webhook.ServeHTTP(w, request)
		return
	}
	response := r.Handle(request.Context(), admission.Request{AdmissionRequest: *review.Request})
	review.Request, review.Response = nil, &response.AdmissionResponse
	_ = json.MarshalWrite(w, &review, jsonv1.DefaultOptionsV1()) // Only a client that is gone makes it fail.
}

// unwrap leaves the body of an unusual request to be read again.
func unwrap(request *http.Request) (review admissionv1.AdmissionReview, usual bool) {
	if request.ContentLength <= 0 || request.ContentLength > longestUsual || request.Header.Get("Content-Type") != "application/json" {
		return review, false
	}
	body := make([]byte, request.ContentLength)
	n, err := io.ReadFull(request.Body, body)
	usual = err == nil && json.Unmarshal(body, &review, decodeOptions) == nil &&
		review.Request != nil && review.GroupVersionKind() == admissionv1.SchemeGroupVersion.WithKind("AdmissionReview")
	if !usual {
		request.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:n]), request.Body))
	}
	return review, usual
}
