package expect

import (
	"fmt"
	"os"
	"sync/atomic"
)

var addresses atomic.Int32

// FreeAddress returns a loopback address for a server that opens its own port. The host is
// this process's own, and the port is below those that the kernel hands out, so no other test can take it meanwhile.
func FreeAddress() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+pid>>16, pid>>8&0xff, pid&0xff, 20000+addresses.Add(1))
}
