package galehttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"gale/internal/host"
)

// How much of a body is set aside when a later request needs the line.
const maxParkedBytes = 16 << 20

var errOvertaken = fmt.Errorf("a later request cut this response off after %d MiB", maxParkedBytes>>20)

// network is the host's side: a request drops what is unread of the response before it.
type network interface {
	Send(request []byte) (head []byte)
	Receive(into []byte) (int, error)
}

// line lets any number of responses be open over a network that has one at a time.
type line struct {
	network network
	mutex   sync.Mutex
	// The body that the network has more of, if any.
	open *body
}

func (l *line) roundTrip(request *http.Request) (*http.Response, error) {
	content, err := contentOf(request)
	if err != nil {
		return nil, &failure{err, ErrRefused}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.open != nil {
		l.open.park()
	}
	if err := expiry(request.Context()); err != nil {
		return nil, &failure{err, ErrUnanswered}
	}
	message, err := encodeRequest(request, content)
	if err != nil {
		return nil, &failure{err, ErrRefused}
	}
	response, err := decodeHead(l.network.Send(message), request)
	if err != nil {
		return nil, err
	}
	l.open = &body{line: l, context: request.Context()}
	response.Body = l.open
	return response, nil
}

type body struct {
	line    *line
	context context.Context
	// Once it is off the line: what is left to read, and the error after that.
	parked bytes.Buffer
	end    error
}

func (b *body) Read(into []byte) (int, error) {
	b.line.mutex.Lock()
	defer b.line.mutex.Unlock()
	switch {
	case len(into) == 0:
		return 0, nil
	case b.parked.Len() > 0:
		return b.parked.Read(into)
	case b.end != nil:
		return 0, b.end
	}
	n := b.receive(into)
	return n, b.end
}

func (b *body) Close() error {
	b.line.mutex.Lock()
	defer b.line.mutex.Unlock()
	b.parked = bytes.Buffer{}
	b.leave(http.ErrBodyReadAfterClose)
	return nil
}

func (b *body) receive(into []byte) int {
	if err := expiry(b.context); err != nil {
		b.leave(&failure{err, ErrUnanswered})
		return 0
	}
	host.Waits.Add(1)
	n, err := b.line.network.Receive(into)
	if err != nil {
		b.leave(unanswered(b.context, err))
	} else if n == 0 {
		b.leave(io.EOF)
	}
	return n
}

func (b *body) park() {
	piece := make([]byte, 32<<10)
	for b.end == nil {
		b.parked.Write(piece[:b.receive(piece)])
		if b.parked.Len() > maxParkedBytes {
			b.leave(errOvertaken)
		}
	}
}

func (b *body) leave(end error) {
	b.end = end
	if b.line.open == b {
		b.line.open = nil
	}
}

// expiry reads the clock, because a context's own timer cannot fire while the host has the thread.
func expiry(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

func unanswered(ctx context.Context, cause error) error {
	if err := expiry(ctx); errors.Is(err, context.DeadlineExceeded) {
		cause = fmt.Errorf("%w: %w", cause, err)
	}
	return &failure{cause, ErrUnanswered}
}
