package gale

import (
	"slices"

	"gale/internal/abi"
	"gale/internal/pack"
)

// Output is where a bolt or spout emits tuples and settles inputs. Use it only within the method
// that is given it, and from one goroutine at a time.
type Output struct {
	reply
	streams []abi.Stream
	isSpout bool
	// Whether the default stream needs no task, and has fields that take any value.
	isUntyped bool
	// Whether it needs no task, and has one field, which takes a string.
	takesWords bool

	// The rest is about the method that is running, if one is.
	isRunning bool
	isBatch   bool
	// The inputs that it has held or settled.
	handled []int64
	// The first of its emits that was refused.
	refusal error
}

// To starts an emit on a named stream.
func (o *Output) To(stream string) Emitter {
	return Emitter{out: o, stream: stream}
}

// Direct starts an emit to one task of each bolt that reads the stream with `direct`.
func (o *Output) Direct(task int) Emitter {
	return o.To(DefaultStream).Direct(task)
}

// Anchored starts an emit that descends from held inputs, as well as from the one being processed.
// In a batch, it descends from these alone.
func (o *Output) Anchored(inputs ...Tuple) Emitter {
	return o.To(DefaultStream).Anchored(inputs...)
}

// WithID starts a spout's emit whose fate it will be told of, under this id.
func (o *Output) WithID(id int64) Emitter {
	return o.To(DefaultStream).WithID(id)
}

// Hold keeps an input unacked when the method returns, and gives a tuple that can be kept. Settle
// it at the latest in Flush, or it will time out.
func (o *Output) Hold(input Tuple) Tuple {
	o.handle(input)
	o.act(abi.Hold, input.id)
	return input.kept()
}

// Ack says that an input has been dealt with.
func (o *Output) Ack(input Tuple) {
	o.handle(input)
	o.act(abi.Ack, input.id)
}

// Fail has an input replayed.
func (o *Output) Fail(input Tuple, cause error) {
	o.handle(input)
	o.blame(abi.Fail, input.id, textOf(cause))
}

// Reject makes an input a dead letter.
func (o *Output) Reject(input Tuple, cause error) {
	o.handle(input)
	o.blame(abi.Reject, input.id, textOf(cause))
}

// Unreadable makes a dead letter of a record that a spout cannot parse; origin says where it was.
func (o *Output) Unreadable(raw []byte, origin string, cause error) {
	o.mustBeRunning()
	o.begin(abi.Unreadable, 3)
	o.actions = pack.AppendBytes(appendMessage(appendMessage(o.actions, textOf(cause)), origin), raw)
}

func newOutput(streams []abi.Stream, isSpout bool) Output {
	isTyped := func(field abi.Field) bool { return field.Holds != pack.Any }
	out := Output{streams: streams, isSpout: isSpout}
	if len(streams) > 0 && streams[0].DirectTasks == 0 {
		fields := streams[0].Fields
		out.isUntyped = !slices.ContainsFunc(fields, isTyped)
		out.takesWords = len(fields) == 1 && fields[0].Holds.Admits(pack.String)
	}
	return out
}

func (o *Output) handle(input Tuple) {
	o.mustBeRunning()
	if input.input == nil {
		panic("gale: the zero Tuple is no input")
	}
	o.handled = append(o.handled, input.id)
}

func (o *Output) mustBeRunning() {
	if !o.isRunning {
		panic("gale: an Output was used after its method had returned")
	}
}

func textOf(cause error) string {
	if cause == nil {
		return "no cause was given"
	}
	return cause.Error()
}
