package main

import (
	"errors"
	"strings"
	"time"

	"gale"
)

type Batches struct {
	gale.Batching
	retries int
}

func (b *Batches) Open(context *gale.Context) error {
	var milliseconds int64
	err := errors.Join(context.Option("size", &b.Size), context.Option("wait_ms", &milliseconds))
	b.Wait = time.Duration(milliseconds) * time.Millisecond
	return err
}

func (b *Batches) ProcessBatch(batch []gale.Tuple, out *gale.Output) error {
	lines := make([]string, len(batch))
	for i, tuple := range batch {
		if err := tuple.Get("line", &lines[i]); err != nil {
			return err
		}
	}
	out.Emit(strings.Join(lines, ","))
	for i, line := range lines {
		switch {
		case line == "throw":
			panic("told to throw")
		case line == "retry" && b.retries < 3:
			b.retries++
			return gale.Retry("told to retry")
		case line == "reject":
			out.Reject(batch[i], errors.New("told to reject"))
		case line == "alone":
			out.Anchored(batch[i]).Emit("fail-once")
		}
	}
	return nil
}
