package gale

import "time"

// Bolt is a step that reads tuples. It may also be an [Opener], [Ticker], [Flusher], [Finisher]
// or [Timed].
//
// When any method returns an error or panics, whatever it emitted is dropped, and the bolt lives on.
type Bolt interface {
	// What Process emits is anchored to tuple, which is acked on return unless it was held. An
	// error fails it, but see [Reject] and [Retry].
	Process(tuple Tuple, out *Output) error
}

// BatchBolt is a bolt that gets its inputs many at a time. It may embed [Batching], and have the
// same further methods as a [Bolt].
type BatchBolt interface {
	// What ProcessBatch emits is anchored to the whole batch, unless the emit names its anchors.
	// Returning acks each input that was not held or settled. After [Retry] the batch comes again.
	// After any other error each input comes as a batch of its own, to find the guilty.
	ProcessBatch(batch []Tuple, out *Output) error
}

// Spout is a source of tuples. It may also be an [Opener], [Acker], [Failer] or [Resumer].
type Spout interface {
	// Next emits a tuple, or a few. It is called only while the topology has room.
	Next(out *Output) (Next, error)
}

// Opener is a bolt or spout that prepares itself.
type Opener interface {
	// Open runs before any other method. An error stops the topology.
	Open(context *Context) error
}

// Ticker is a bolt that works by the clock.
type Ticker interface {
	// Tick runs as often as the component's `tick` says.
	Tick(out *Output) error
}

// Timed is a `stateful` bolt that sets timers.
type Timed interface {
	// Timer runs in place of Process for a timer that is due, with its key's state. The tuple has
	// the fields of the key, `due` and `is_event_time`.
	Timer(timer Tuple, out *Output) error
}

// Flusher is a bolt that keeps things back.
type Flusher interface {
	// Flush runs when no more input is coming for now. It must settle every held tuple.
	Flush(out *Output) error
}

// Finisher is a bolt that has a last word.
type Finisher interface {
	// Finish follows the last Flush, if the input has ended for good. It does not run on Ctrl-C.
	Finish(out *Output) error
}

// Acker is a spout that wants to hear of success.
type Acker interface {
	// Ack says that the tuple emitted with this id has been dealt with in full.
	Ack(id int64) error
}

// Failer is a spout that sends failed tuples again itself.
type Failer interface {
	// Fail says that the tuple with this id failed. It is called only under `replay: spout`.
	Fail(id int64) error
}

// Resumer is a spout that goes on from where it was after a crash, a move or a resume.
type Resumer interface {
	// Resume runs before the first Next, with the saved positions of all the component's splits.
	// On a fresh start there are none.
	Resume(saved Positions) error
	// Positions says where this task's splits stand now. Gale saves that once all that was emitted
	// before it is settled. Under `replay: spout`, do not pass a failed tuple that has yet to be
	// sent again.
	Positions() Positions
}

// Next is what a spout expects of its next call: [More], [Idle], [Ended] or [Wait].
type Next int64

const (
	// More says that there may be more at once.
	More Next = -iota
	// Idle says that there is nothing now. Gale asks again soon, and then less often.
	Idle
	// Ended says that there will be no more, unless a tuple fails.
	Ended
)

// Wait says that there is nothing until this much time has passed.
func Wait(d time.Duration) Next {
	return Next(max(d.Microseconds(), 1))
}
