package cherry

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// Error is a reply whose status is no success.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.Status, http.StatusText(e.Status), e.Message), ": ")
}

// IsNotFound reports whether the API knows no such thing.
func IsNotFound(err error) bool { return statusOf(err) == http.StatusNotFound }

// IsRefusal reports whether asking again is of no use.
func IsRefusal(err error) bool {
	return reply{sent: true, status: statusOf(err), err: err}.refused()
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

var soldOut = regexp.MustCompile(`(?i)stock|sold out|capacity|no .*available`)

// IsOutOfStock goes by the message, since Cherry documents no status for it.
func IsOutOfStock(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && soldOut.MatchString(e.Message)
}

// messageOf takes nothing else from a body, which may hold a server and its passwords.
func messageOf(body []byte) string {
	var content struct{ Message string }
	_ = json.Unmarshal(body, &content) // A proxy's page has no message.
	return content.Message
}

const redacted = "[redacted]"

var credentials = regexp.MustCompile(`(?is)((?:password|bearer)["']?\s*(?:is\b|[:= ])\s*).*`)

// redact is for a message that quotes the request, whole or in part.
func (c *Client) redact(message string, order *Order) string {
	const longest, shortestQuote = 300, 12
	for _, secret := range c.Secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, redacted)
		}
	}
	message = fmt.Sprintf("%.*s", longest, credentials.ReplaceAllString(message, "$1"+redacted))
	hidden := c.Token
	if order != nil {
		hidden += "\x00" + string(order.UserData) + "\x00" + base64.StdEncoding.EncodeToString(order.UserData)
	}
	// From the first run of characters that is in one of those, the rest is taken for a quotation.
	for i := 0; i+shortestQuote <= len(message); i++ {
		if strings.Contains(hidden, message[i:i+shortestQuote]) {
			return strings.ToValidUTF8(message[:i], "") + redacted
		}
	}
	return message
}
