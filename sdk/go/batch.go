package gale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// Batching says when a batch is due. A [BatchBolt] that embeds it can set it where it is registered,
// or in Open. A field that is still zero when Open begins gets its default.
type Batching struct {
	// Size is the most inputs in a batch: 100 by default.
	Size int
	// Wait is how long the first of them waits for the rest: 100 ms by default. Keep it well below
	// `message_timeout`.
	Wait time.Duration
}

func (b *Batching) batching() *Batching {
	return b
}

type batchTask struct {
	*task
	bolt   BatchBolt
	limits *Batching
	// The inputs of the next batch.
	waiting []Tuple
}

func openBatchTask(t *task, bolt BatchBolt, open func() error) (*batchTask, error) {
	limits := &Batching{}
	if embedder, ok := bolt.(interface{ batching() *Batching }); ok {
		limits = embedder.batching()
	} else if is[interface{ isBatching() }](bolt) {
		return nil, fmt.Errorf("%T embeds gale.Batching, so register a pointer", bolt)
	}
	limits.Size, limits.Wait = cmp.Or(limits.Size, 100), cmp.Or(limits.Wait, 100*time.Millisecond)
	if err := open(); err != nil {
		return nil, err
	}
	if limits.Size < 1 || limits.Wait < 0 {
		return nil, fmt.Errorf("a batch cannot have a size of %d and a wait of %v", limits.Size, limits.Wait)
	}
	return &batchTask{task: t, bolt: bolt, limits: limits}, nil
}

func (Batching) isBatching() {}

func (b *batchTask) handle(code int64, event, rows pack.Reader) outcome {
	switch code {
	case abi.Process:
		return b.gather(event, rows)
	case abi.Wake, abi.Flush:
		if retry := b.settleWaiting(); retry != nil || code == abi.Wake {
			return outcome{failed: retry}
		}
	}
	return b.runOptional(code, b.bolt)
}

func (b *batchTask) gather(event, rows pack.Reader) outcome {
	var tuple Tuple
	hasBegun := false
	end := b.eachInput(event, rows, &tuple, func() *failure {
		// Before this tuple is taken, so that a Retry leaves it with the host.
		if retry := b.settleIfFull(); retry != nil {
			return retry
		}
		hasBegun = hasBegun || len(b.waiting) == 0
		b.out.act(abi.Hold, tuple.id)
		b.waiting = append(b.waiting, tuple.kept())
		return nil
	})
	if end.failed == nil {
		end.failed = b.settleIfFull()
	}
	switch {
	case len(b.waiting) == 0:
	case end.failed != nil:
		// What is left of the batch is due as soon as the host goes on.
		b.out.act(abi.WakeAfter, 0)
	case hasBegun:
		b.out.act(abi.WakeAfter, max(b.limits.Wait.Microseconds(), 0))
	}
	return end
}

func (b *batchTask) settleIfFull() *failure {
	if len(b.waiting) < b.limits.Size {
		return nil
	}
	return b.settleWaiting()
}

// settleWaiting deals with every input that waits, or else gives a Retry and keeps the rest.
func (b *batchTask) settleWaiting() *failure {
	for size := len(b.waiting); len(b.waiting) > 0; {
		switch failed := b.attempt(b.waiting[:size]); {
		case failed == nil:
		case failed.mark == ErrRetry:
			return failed
		case size > 1:
			size = 1
			continue
		default:
			b.out.charge(b.waiting[0].id, failed)
		}
		clear(b.waiting[:size])
		b.waiting = b.waiting[size:]
	}
	return nil
}

func (b *batchTask) attempt(batch []Tuple) *failure {
	out := &b.out
	for i := range batch {
		out.inputs = append(out.inputs, batch[i].id)
	}
	out.isBatch = true
	// The bolt gets a copy, which it is free to sort, filter or keep.
	failed := out.attempt(func(out *Output) error { return b.bolt.ProcessBatch(slices.Clone(batch), out) })
	if failed == nil {
		slices.Sort(out.handled)
		for _, id := range out.inputs {
			if _, isHandled := slices.BinarySearch(out.handled, id); !isHandled {
				out.act(abi.Ack, id)
			}
		}
	}
	out.inputs, out.isBatch = out.inputs[:0], false
	return failed
}
