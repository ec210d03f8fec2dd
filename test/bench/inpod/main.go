// Command inpod is the part of the benchmarks that runs inside the sandbox's Pods.
//
//	inpod crowd GATES HOST          wait for a controller, as that many gates would
//	inpod repeat DURATION COMMAND   time a command, over and over
//	inpod sample DURATION COMMAND   the same, with pauses, so that it is no load
//	inpod webhooks CERT KEY         serve the baselines of admission
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/slurmgate/slurmgate/test/bench/admit"
	"github.com/slurmgate/slurmgate/test/bench/record"
)

func main() {
	err := errors.New("only bench runs this program")
	switch args := os.Args[1:]; {
	case len(args) < 3:
	case args[0] == "crowd":
		err = crowd(args[1], args[2])
	case args[0] == "repeat":
		err = repeat(args[1], 0, args[2:])
	case args[0] == "sample":
		err = repeat(args[1], 200*time.Millisecond, args[2:])
	case args[0] == "webhooks":
		err = webhooks(args[1], args[2])
	}
	if err != nil {
		log.Fatal(err)
	}
}

var output = json.NewEncoder(os.Stdout)

func repeat(duration string, pause time.Duration, command []string) error {
	length, err := time.ParseDuration(duration)
	for end := time.Now().Add(length); err == nil && time.Now().Before(end); time.Sleep(pause) {
		start := time.Now()
		failure := exec.CommandContext(context.Background(), command[0], command[1:]...).Run()
		err = output.Encode(record.Run{Start: start, End: time.Now(), Failed: failure != nil})
	}
	return err
}

func webhooks(certFile, keyFile string) error {
	mux := http.NewServeMux()
	mux.Handle("/fixed", admit.Fixed())
	mux.Handle("/defaulter", admit.Defaulter())
	server := &http.Server{Addr: ":443", Handler: mux, TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){}}
	return server.ListenAndServeTLS(certFile, keyFile)
}
