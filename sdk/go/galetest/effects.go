package galetest

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"gale"
	"gale/internal/abi"
	"gale/internal/pack"
)

// Effects is what one call did. Inputs are named by their numbers.
type Effects struct {
	Emitted     []Emitted
	Held, Acked []int64
	// Failed and Rejected give the cause for each input.
	Failed, Rejected map[int64]string
	// Released are held inputs that will come again, because the method that settled them failed.
	Released   []int64
	Unreadable []Unreadable
	// Err is a gale.Retry, or the error of a method other than Process and ProcessBatch. Only its
	// text is that of the original.
	Err error
	// Next is what a spout said.
	Next gale.Next
	// Positions is where a spout stands after the call.
	Positions gale.Positions
	// Wake is how long the batch that this call began will wait.
	Wake time.Duration

	task *task
	// The inputs that any action has held or settled.
	named []int64
}

// Emitted is one tuple.
type Emitted struct {
	Stream string
	// Values are of the types that a bolt would read, so every int is an int64.
	Values []any
	// Anchors are the inputs that it descends from, in ascending order.
	Anchors []int64
	// Task is nil unless the emit was direct, and ID unless a spout gave one.
	Task *int
	ID   *int64
}

// Unreadable is a record that a spout could not parse.
type Unreadable struct {
	Raw           []byte
	Origin, Cause string
}

// Rows gives the values emitted on the default stream.
func (e *Effects) Rows() [][]any {
	return e.RowsOn(gale.DefaultStream)
}

// RowsOn gives the values emitted on a stream.
func (e *Effects) RowsOn(stream string) [][]any {
	var rows [][]any
	for _, tuple := range e.Emitted {
		if tuple.Stream == stream {
			rows = append(rows, tuple.Values)
		}
	}
	return rows
}

// ExpectRows fails the test unless the call emitted just these rows on the default stream, and
// neither failed nor failed an input. Values are compared as Gale carries them, so an int equals
// an int64.
func (e *Effects) ExpectRows(rows ...[]any) {
	e.task.t.Helper()
	e.ExpectRowsOn(gale.DefaultStream, rows...)
}

// ExpectRowsOn is [Effects.ExpectRows] for a named stream.
func (e *Effects) ExpectRowsOn(stream string, rows ...[]any) {
	t := e.task.t
	t.Helper()
	if e.Err != nil {
		t.Errorf("the call failed: %v", e.Err)
	}
	for input, cause := range e.Failed {
		t.Errorf("input %d failed: %s", input, cause)
	}
	isSame := func(a, b []any) bool { return bytes.Equal(e.task.encode(a...), e.task.encode(b...)) }
	if found := e.RowsOn(stream); !slices.EqualFunc(found, rows, isSame) {
		t.Errorf("on stream `%s`:\n emitted %#v\nexpected %#v", stream, found, rows)
	}
}

func (e *Effects) isEager() bool {
	return e.Err == nil && e.Next == gale.More && len(e.Emitted)+len(e.Unreadable) > 0
}

func (e *Effects) hasFailed(input int64) bool {
	_, isFailed := e.Failed[input]
	_, isRejected := e.Rejected[input]
	return isFailed || isRejected
}

func (t *task) noEffects() *Effects {
	return &Effects{task: t, Failed: map[int64]string{}, Rejected: map[int64]string{}}
}

func (e *Effects) add(actions, rows pack.Reader) *Effects {
	for len(actions) > 0 {
		message := actions.List()
		switch code := message[0].(int64); code {
		case abi.Emit, abi.EmitWithID:
			e.noteEmit(code, message[1:], &rows)
		case abi.Hold, abi.Ack, abi.Fail, abi.Reject, abi.Release:
			e.noteInput(code, message[1].(int64), message[2:])
		default:
			e.noteOther(code, message[1:])
		}
	}
	return e
}

func (e *Effects) noteEmit(code int64, elements []any, rows *pack.Reader) {
	tuple := Emitted{Stream: e.task.setup.Streams[elements[0].(int64)].Name}
	switch anchors := elements[2].(type) {
	case int64:
		if code == abi.EmitWithID {
			tuple.ID = &anchors
		} else {
			tuple.Anchors = []int64{anchors}
		}
	case []any:
		for _, id := range anchors {
			tuple.Anchors = append(tuple.Anchors, id.(int64))
		}
		slices.Sort(tuple.Anchors)
		tuple.Anchors = slices.Compact(tuple.Anchors)
	}
	if len(elements) > 3 {
		tuple.Task = new(int(elements[3].(int64)))
	}
	for range elements[1].(int64) {
		tuple.Values = rows.List()
		for i, field := range e.task.setup.Streams[elements[0].(int64)].Fields {
			// Gale does the same to a decimal in a field that is declared `float`.
			if decimal, isDecimal := tuple.Values[i].(gale.Decimal); isDecimal && field.Holds == pack.Float {
				tuple.Values[i] = decimal.Float64()
			}
		}
		e.Emitted = append(e.Emitted, tuple)
	}
}

func (e *Effects) noteInput(code, input int64, cause []any) {
	e.named = append(e.named, input)
	switch code {
	case abi.Hold:
		e.Held = append(e.Held, input)
	case abi.Ack:
		e.Acked = append(e.Acked, input)
	case abi.Fail:
		e.Failed[input] = cause[0].(string)
	case abi.Reject:
		e.Rejected[input] = cause[0].(string)
	case abi.Release:
		e.Released = append(e.Released, input)
	}
}

func (e *Effects) noteOther(code int64, elements []any) {
	switch code {
	case abi.Unreadable:
		record := Unreadable{Cause: elements[0].(string), Origin: elements[1].(string), Raw: elements[2].([]byte)}
		e.Unreadable = append(e.Unreadable, record)
	case abi.Positions:
		e.Positions = elements[0].(map[string]any)
	case abi.Values:
		e.task.state.write(elements[0].([]any))
	case abi.WakeAfter:
		e.Wake = time.Duration(elements[0].(int64)) * time.Microsecond
	case abi.Retry:
		e.Err = gale.Retry("%s", elements[1])
	case abi.Failed:
		e.Err = errors.New(elements[0].(string))
	case abi.Idle:
		e.Next = gale.Idle
		if len(elements) > 0 {
			e.Next = gale.Wait(time.Duration(elements[0].(int64)) * time.Microsecond)
		}
	case abi.Ended:
		e.Next = gale.Ended
	}
}
