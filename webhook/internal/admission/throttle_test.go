package admission

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestLargeRequestsTakeTurnsAndUsualOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		release := make(chan struct{})
		handler := throttleLarge(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			started.Add(1)
			<-release
		}))
		send := func(count, size int) int32 {
			for range count {
				go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", size))))
			}
			synctest.Wait()
			return started.Swap(0)
		}
		expect.Equal(t, "large ones", send(5, 1<<20), 2)
		expect.Equal(t, "usual ones", send(5, 5000), 5)
		close(release)
		expect.Equal(t, "the other large ones", send(0, 0), 3)
	})
}
