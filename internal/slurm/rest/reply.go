package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// maxReply is room for Slurm's 65,536 nodes at 16 KiB each. A real one takes 4 KiB.
	maxReply = 1 << 30
	// maxItem is for one node or partition, which is all of a reply that is in memory at a time.
	maxItem = 2 << 20
	// maxFailure is how much of slurmrestd's own errors is repeated.
	maxFailure = 300
)

var errTooBig = errors.New("the answer is over the limit of 1 GiB, or of 2 MiB for one node or partition")

// reply is what an answer has besides its list.
type reply struct{ cluster, failure string }

func malformed(err error) error {
	if err == nil || errors.Is(err, errTooBig) {
		return err
	}
	return fmt.Errorf("the answer is not slurmrestd's: %w", err)
}

// readReply streams an answer, and calls add to decode each item of the named list.
func readReply(body io.Reader, list string, add func(*json.Decoder) error) (r reply, err error) {
	in := &window{in: body}
	in.decoder = json.NewDecoder(in)
	hasList := false
	err = each(in.decoder, '{', func(decoder *json.Decoder) error {
		key, err := decoder.Token()
		if err != nil {
			return malformed(err)
		}
		switch key {
		case list:
			hasList = true
			return each(decoder, '[', add)
		case "errors":
			return each(decoder, '[', r.addError)
		case "meta":
			var meta struct{ Slurm struct{ Cluster string } }
			err = decoder.Decode(&meta)
			r.cluster = meta.Slurm.Cluster
			return malformed(err)
		}
		return malformed(decoder.Decode(new(json.RawMessage)))
	})
	if err == nil && !hasList {
		err = malformed(errors.New("it lacks the list of " + list))
	}
	return r, err
}

func (r *reply) addError(decoder *json.Decoder) error {
	var e struct{ Error, Description string }
	if err := decoder.Decode(&e); err != nil {
		return malformed(err)
	}
	r.failure = fmt.Sprintf("%.*s", maxFailure, strings.TrimPrefix(r.failure+"; "+cmp.Or(e.Description, e.Error, "an error"), "; "))
	return nil
}

// each reads an object or an array, and calls read for each thing in it.
func each(decoder *json.Decoder, opening json.Delim, read func(*json.Decoder) error) error {
	token, err := decoder.Token()
	if token != opening {
		return malformed(cmp.Or(err, fmt.Errorf("it has %.40v where %v belongs", token, opening)))
	}
	for decoder.More() {
		if err := read(decoder); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return malformed(err)
}

// window lets a decoder read no more than maxItem ahead of what it has decoded.
type window struct {
	in      io.Reader
	decoder *json.Decoder
	read    int64
}

func (w *window) Read(buffer []byte) (int, error) {
	room := min(maxReply, w.decoder.InputOffset()+maxItem) - w.read
	if room <= 0 {
		return 0, errTooBig
	}
	n, err := io.LimitReader(w.in, room).Read(buffer)
	w.read += int64(n)
	return n, err
}
