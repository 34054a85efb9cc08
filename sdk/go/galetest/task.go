package galetest

import (
	"slices"
	"testing"
	"time"

	"gale"
	"gale/internal/abi"
	"gale/internal/host"
	"gale/internal/pack"
)

// Bolt is an opened bolt or batch bolt. Its inputs are numbered from 0, in the order given.
type Bolt struct {
	task
	given int64
}

// Process gives it a tuple from its first input.
func (b *Bolt) Process(values ...any) *Effects {
	b.t.Helper()
	if len(b.setup.Inputs) == 0 {
		b.t.Fatal("add an input to the harness")
	}
	return b.process(0, values, b.noEffects())
}

// ProcessFrom gives it a tuple from the input that was added under this name.
func (b *Bolt) ProcessFrom(from string, values ...any) *Effects {
	b.t.Helper()
	source, stream := splitFrom(from)
	index := slices.IndexFunc(b.setup.Inputs, func(input abi.Input) bool {
		return input.Source == source && input.Stream == stream
	})
	if index < 0 {
		b.t.Fatalf("the harness has no input from `%s`", from)
	}
	return b.process(index, values, b.noEffects())
}

// Elapse lets time pass for state: it expires, and the timers that are then due fire as inputs.
func (b *Bolt) Elapse(d time.Duration) *Effects {
	b.t.Helper()
	effects := b.noEffects()
	for _, row := range b.state.elapse(d.Microseconds()) {
		b.process(len(b.setup.Inputs)-1, row, effects)
	}
	return effects
}

// Watermark moves the watermark: the timers in event time that it reaches fire as inputs.
func (b *Bolt) Watermark(to time.Time) *Effects {
	b.t.Helper()
	effects := b.noEffects()
	for {
		row := b.state.takeEventTimer(to.UnixMicro())
		if row == nil {
			return effects
		}
		b.process(len(b.setup.Inputs)-1, row, effects)
	}
}

// Tick runs its Tick.
func (b *Bolt) Tick() *Effects {
	return b.call(abi.Tick)
}

// Wake tells a batch bolt that its wait is over.
func (b *Bolt) Wake() *Effects {
	return b.call(abi.Wake)
}

// Flush runs any batch that waits, and then its Flush.
func (b *Bolt) Flush() *Effects {
	return b.call(abi.Flush)
}

// Finish runs its Finish.
func (b *Bolt) Finish() *Effects {
	return b.call(abi.Finish)
}

func (b *Bolt) process(input int, values []any, effects *Effects) *Effects {
	b.t.Helper()
	if fields := b.setup.Inputs[input].Fields; len(values) != len(fields) {
		b.t.Fatalf("%d values, but the input's fields are %v", len(values), abi.Names(fields))
	}
	id := b.given
	b.given++
	event, undo := []any{abi.Process, id, []any{[]any{input, 1}}}, func() {}
	if b.state.isStateful {
		var lists []any
		lists, undo = b.state.begin(b.keyOf(input, values), slices.Contains(b.shared, input))
		event = append(event, lists...)
	}
	effects.add(b.guest(b.encode(event...), b.encode(values...)))
	b.state.key, b.state.isSharing = "", false
	if effects.Err != nil || effects.hasFailed(id) {
		undo()
	}
	if effects.Err == nil && !slices.Contains(effects.named, id) {
		effects.Acked = append(effects.Acked, id)
	}
	return effects
}

func (b *Bolt) keyOf(input int, values []any) string {
	b.t.Helper()
	by, isKeyed := b.keys[input]
	if !isKeyed {
		return ""
	}
	var key []any
	for _, name := range by {
		place := slices.Index(abi.Names(b.setup.Inputs[input].Fields), name)
		if place < 0 {
			b.t.Fatalf("the input has no field `%s` to be grouped by", name)
		}
		value := listIn(string(b.encode(values[place])))[0]
		key = append(key, keyPart(value, b.setup.Inputs[input].Fields[place].Holds))
	}
	return string(b.encode(key...))
}

// Spout is an opened spout.
type Spout struct {
	task
}

// Resume has it go on from positions that another has given.
func (s *Spout) Resume(saved gale.Positions) *Effects {
	s.t.Helper()
	return s.call(abi.Resume, saved)
}

// Poll calls its Next up to most times, as long as that emits and says gale.More.
func (s *Spout) Poll(most int) *Effects {
	effects := s.call(abi.Next, min(most, 1))
	// One at a time, since a longer call would also end by the clock.
	for last := effects; most > 1 && last.isEager(); most-- {
		last = s.call(abi.Next, 1)
		effects.Emitted = append(effects.Emitted, last.Emitted...)
		effects.Unreadable = append(effects.Unreadable, last.Unreadable...)
		effects.Next, effects.Positions, effects.Err = last.Next, last.Positions, last.Err
	}
	return effects
}

// Ack tells it that the tuple with this id has been dealt with.
func (s *Spout) Ack(id int64) *Effects {
	return s.call(abi.Settled, []int64{id}, []int64{})
}

// Fail tells it that the tuple with this id has failed.
func (s *Spout) Fail(id int64) *Effects {
	return s.call(abi.Settled, []int64{}, []int64{id})
}

// task plays the host's part.
type task struct {
	t      testing.TB
	setup  abi.Setup
	guest  host.Guest
	state  *store
	keys   map[int][]string
	shared []int
}

func (t *task) call(event ...any) *Effects {
	t.t.Helper()
	return t.noEffects().add(t.guest(t.encode(event...), nil))
}

func (t *task) encode(values ...any) []byte {
	t.t.Helper()
	row, _, err := pack.AppendRow(nil, values)
	if err != nil {
		t.t.Fatalf("Gale cannot carry what the test gives: %v", err)
	}
	return row
}
