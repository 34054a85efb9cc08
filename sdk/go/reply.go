package gale

import (
	"math"

	"gale/internal/abi"
	"gale/internal/pack"
)

// An error's text is cut here, since it may quote a whole tuple.
const maxMessageBytes = 8 << 10

// A buffer that one large call has grown beyond this is let go.
const maxKeptBytes = 4 * callBytes

// reply is what a call will return, as it is being written.
type reply struct {
	actions, rows []byte
	// What the running method is processing, in ascending order: nothing, one input or a batch.
	inputs []int64
	// Rows on the default stream that descend from inputs and have no action yet. One will cover
	// them all.
	plainRows int64
}

func (r *reply) reset() {
	r.actions, r.rows, r.inputs = emptied(r.actions), emptied(r.rows), r.inputs[:0]
}

func emptied(buffer []byte) []byte {
	if cap(buffer) > maxKeptBytes {
		return nil
	}
	return buffer[:0]
}

func (r *reply) size() int {
	return len(r.actions) + len(r.rows)
}

// begin starts a message that has this many elements after its code.
func (r *reply) begin(code, elements byte) {
	if r.plainRows > 0 {
		r.coverPlainRows()
	}
	r.actions = append(r.actions, 0x91+elements, code)
}

func (r *reply) act(code byte, argument int64) {
	r.begin(code, 1)
	r.actions = pack.AppendInt(r.actions, argument)
}

func (r *reply) blame(code byte, argument int64, cause string) {
	r.begin(code, 2)
	r.actions = appendMessage(pack.AppendInt(r.actions, argument), cause)
}

func (r *reply) coverPlainRows() {
	actions := pack.AppendInt(append(r.actions, 0x94, abi.Emit, 0), r.plainRows)
	r.actions, r.plainRows = appendAnchors(actions, r.inputs), 0
}

// outcome is how a call ends. Its zero value is success.
type outcome struct {
	// How many of its rows have been dealt with.
	taken  int64
	failed *failure
	next   Next
}

func (r *reply) conclude(end outcome) {
	switch {
	case end.failed != nil && end.failed.mark == ErrRetry:
		r.blame(abi.Retry, end.taken, end.failed.text)
	case end.failed != nil:
		r.begin(abi.Failed, 1)
		r.actions = appendMessage(r.actions, end.failed.text)
	case end.next == More:
		r.act(abi.Done, end.taken)
	case end.next == Ended:
		r.begin(abi.Ended, 0)
	case end.next > 0:
		r.act(abi.Idle, min(int64(end.next), math.MaxUint32))
	default:
		r.begin(abi.Idle, 0)
	}
}

func appendAnchors(b []byte, inputs []int64) []byte {
	switch len(inputs) {
	case 0:
		return pack.AppendNull(b)
	case 1:
		return pack.AppendInt(b, inputs[0])
	}
	b = pack.AppendList(b, len(inputs))
	for _, id := range inputs {
		b = pack.AppendInt(b, id)
	}
	return b
}

func appendMessage(b []byte, text string) []byte {
	return pack.AppendText(b, text[:min(len(text), maxMessageBytes)])
}
