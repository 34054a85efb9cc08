package galehttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"

	"gale/internal/abi"
	"gale/internal/host"
	"gale/internal/pack"
)

// How much of a body is set aside when a later request needs the line.
const maxParkedBytes = 16 << 20

// The host has the only thread while it waits, so it hands that back this often for timers to run.
const waitMicros = 5000

var errOvertaken = fmt.Errorf("a later request cut this response off after %d MiB", maxParkedBytes>>20)

// network is the host's side: a response drops what is unread of the one before it.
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
	// The requests that are under way, by their ids. One goroutine waits for them all.
	calls     map[int64]*call
	isWaiting bool
}

// call is one request. Its other fields are set before done is closed.
type call struct {
	request  *http.Request
	done     chan struct{}
	response *http.Response
	err      error
}

func (l *line) roundTrip(request *http.Request) (*http.Response, error) {
	content, err := contentOf(request)
	if err != nil {
		return nil, &failure{err, ErrRefused}
	}
	if err := expiry(request.Context()); err != nil {
		return nil, &failure{err, ErrUnanswered}
	}
	message, err := encodeRequest(request, content)
	if err != nil {
		return nil, &failure{err, ErrRefused}
	}
	own := &call{request: request, done: make(chan struct{})}
	id, err := l.start(message, own)
	if err != nil {
		return nil, err
	}
	select {
	case <-own.done:
	case <-request.Context().Done():
		// The host gives up by itself at a deadline, and then says which server it was.
		if errors.Is(request.Context().Err(), context.Canceled) {
			l.cancel(id)
		}
		<-own.done
	}
	return own.response, own.err
}

func (l *line) start(message []byte, own *call) (int64, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	answer := pack.Reader(l.network.Send(message))
	answer.Len()
	if answer.Int() != abi.RequestStarted {
		return 0, &failure{errors.New(answer.Text()), ErrRefused}
	}
	if !l.isWaiting {
		l.calls, l.isWaiting = map[int64]*call{}, true
		go func() {
			for runtime.Gosched(); l.wait(); runtime.Gosched() {
			}
		}()
	}
	id := answer.Int()
	l.calls[id] = own
	return id, nil
}

func (l *line) cancel(id int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if own, ok := l.calls[id]; ok {
		l.send(abi.CancelRequest, id)
		delete(l.calls, id)
		own.err = &failure{context.Canceled, ErrUnanswered}
		close(own.done)
	}
}

// wait hands over the next response if one comes soon, and says whether it must be called again.
func (l *line) wait() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.calls) > 0 {
		if l.open != nil {
			l.open.park()
		}
		if answer := l.send(abi.WaitForRequest, waitMicros); answer.Len() > 1 {
			answer.Int()
			id := answer.Int()
			own := l.calls[id]
			delete(l.calls, id)
			if own.response, own.err = decodeHead(answer.Skip(), own.request); own.err == nil {
				l.open = &body{line: l, context: own.request.Context()}
				own.response.Body = l.open
			}
			close(own.done)
		}
	}
	l.isWaiting = len(l.calls) > 0
	return l.isWaiting
}

func (l *line) send(code, number int64) pack.Reader {
	message, _, _ := pack.AppendRow(nil, []any{code, number})
	return l.network.Send(message)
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
