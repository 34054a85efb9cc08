// Package galehttp makes HTTP requests to the hosts of the component's `allow.http`. Other tasks
// and this task's other goroutines run while a request waits, so many can be under way at once.
//
// In Gale, importing it also makes http.Get and the rest of http.DefaultClient work. Under
// `go test` its requests go to the real network, so that httptest can serve them.
package galehttp

import (
	"context"
	"errors"
	"net/http"

	"gale/internal/host"
)

// Why there is no response; test for these with errors.Is. A response of any status is no error.
var (
	// ErrRefused says that the request is malformed, or that its host is not allowed.
	ErrRefused = errors.New("the request was refused")
	// ErrUnanswered says that a later try may work. Wrap it in gale.Retry to wait for the service.
	ErrUnanswered = errors.New("the request was not answered")
)

// Client sends requests through [Transport].
var Client = &http.Client{Transport: Transport{}}

// Transport is an http.RoundTripper that leaves the sandbox. Give it to any library that takes one.
//
// The deadline of a request's context, or else 30 s, covers the whole exchange. Gale follows
// redirects itself, so a client's CheckRedirect and Jar see only the last response.
type Transport struct{}

// RoundTrip implements http.RoundTripper.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	host.Waits.Add(1)
	return roundTrip(request)
}

// failure is an error with one of this package's marks.
type failure struct {
	cause, mark error
}

func (f *failure) Error() string {
	return f.cause.Error()
}

func (f *failure) Unwrap() []error {
	return []error{f.cause, f.mark}
}

// Timeout is what url.Error asks.
func (f *failure) Timeout() bool {
	return errors.Is(f.cause, context.DeadlineExceeded)
}
