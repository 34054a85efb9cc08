package gale_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"gale"
	"gale/galetest"
)

func TestWhatIsEmittedDescendsFromTheInputWhichIsAcked(t *testing.T) {
	harness := galetest.New(t).Input("n").Emits("n").Stream("side", "at: time").Stream("picked", "n").Direct(3)
	bolt := harness.Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
		return errors.Join(out.Emit(1), out.To("side").Emit(nil), out.Forward(tuple),
			out.To("picked").Direct(2).Forward(tuple))
	}))
	bolt.Process(0)
	effects, input := bolt.Process(7), []int64{1}
	expect(t, effects.Emitted, []galetest.Emitted{
		{Stream: "default", Values: []any{int64(1)}, Anchors: input},
		{Stream: "side", Values: []any{nil}, Anchors: input},
		{Stream: "default", Values: []any{int64(7)}, Anchors: input},
		{Stream: "picked", Values: []any{int64(7)}, Anchors: input, Task: new(2)},
	})
	expect(t, effects.Acked, input)
}

func TestAnErrorDropsWhatWasEmittedAndItsOutermostMarkSaysWhatFollows(t *testing.T) {
	var err error
	bolt := galetest.New(t).Input().Emits("n").Bolt(process(func(_ gale.Tuple, out *gale.Output) error {
		out.Emit(1)
		return err
	}))
	after := func(given error) *galetest.Effects {
		err = given
		effects := bolt.Process()
		expect(t, len(effects.Emitted)+len(effects.Acked), 0)
		return effects
	}
	expect(t, after(errors.New("bad \xff")).Failed, map[int64]string{0: "bad \uFFFD"})
	expect(t, after(fmt.Errorf("a: %w", gale.Reject("b %d", 1))).Rejected, map[int64]string{1: "a: b 1"})
	expect(t, after(gale.Reject("a: %w", gale.Retry("b"))).Rejected, map[int64]string{2: "a: b"})
	expect(t, errors.Is(after(errors.Join(fs.ErrClosed, gale.Retry("down"))).Err, gale.ErrRetry), true)
	expect(t, errors.Is(after(gale.ErrRetry).Err, gale.ErrRetry), true)
	expect(t, len(after(errors.New(strings.Repeat("x", 1<<20))).Failed[5]), 8<<10)
	expectText(t, after((*fs.PathError)(nil)).Failed[6], "nil pointer")
	expect(t, errors.Is(gale.Retry("a: %w", fs.ErrClosed), fs.ErrClosed), true)
}

func TestAPanicNamesTheUsersLineAndKeepsTheBolt(t *testing.T) {
	var place string
	bolt := galetest.New(t).Input("n").Emits("text").Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
		n, _ := tuple.Int("n")
		place = nextLine()
		return out.Emit(strings.Repeat("a", int(n)))
	}))
	cause := bolt.Process(-1).Failed[0]
	expectText(t, cause, "panicked at "+place+" strings: negative Repeat count")
	bolt.Process(2).ExpectRows([]any{"aa"})
}

func TestAWrongEmitFailsTheTupleAtItsLineEvenIfItIsNotChecked(t *testing.T) {
	harness := galetest.New(t).Input("a").Emits("word").Stream("typed", "a", "n: float").
		Stream("one", "n: int").Stream("bare").Stream("picked", "n").Direct(2)
	for cause, emit := range map[string]process{
		"2 values, but the stream's fields are [word]": func(_ gale.Tuple, o *gale.Output) error { return o.Emit(1, 2) },
		"field `word`: a string is not UTF-8":          func(_ gale.Tuple, o *gale.Output) error { return o.Emit("\xff") },
		"field `n`: expected float, found bool":        func(_ gale.Tuple, o *gale.Output) error { return o.To("typed").Emit(1, true) },
		"field `n`: expected int, found string":        func(t gale.Tuple, o *gale.Output) error { return o.To("one").Forward(t) },
		"there is no stream `x`":                       func(_ gale.Tuple, o *gale.Output) error { return o.To("x").Emit(1) },
		"it has no fields":                             func(_ gale.Tuple, o *gale.Output) error { return o.To("bare").Emit(1) },
		"so name a task":                               func(_ gale.Tuple, o *gale.Output) error { return o.To("picked").Emit(1) },
		"no task 2; its readers have 2":                func(_ gale.Tuple, o *gale.Output) error { return o.To("picked").Direct(2).Emit(1) },
		"no task -1":                                   func(_ gale.Tuple, o *gale.Output) error { return o.To("picked").Direct(-1).Emit(1) },
		"do not use `direct`":                          func(_ gale.Tuple, o *gale.Output) error { return o.Direct(0).Emit(1) },
		"only a spout's tuples have ids":               func(_ gale.Tuple, o *gale.Output) error { return o.WithID(1).Emit(1) },
	} {
		bolt := harness.Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
			if a, _ := tuple.String("a"); a == "wrong" {
				expectText(t, emit(tuple, out), cause)
			}
			return out.Emit("after")
		}))
		effects := bolt.Process("wrong")
		expectText(t, effects.Failed[0], cause)
		expectText(t, effects.Failed[0], "bolt_test.go:")
		expect(t, len(effects.Emitted), 0)
		bolt.Process("right").ExpectRows([]any{"after"})
	}
}

func TestFieldsAreReadByNameOrPosition(t *testing.T) {
	at := time.UnixMicro(5).UTC()
	row := []any{[]any{"x", "y"}, "é", int64(3), true, []byte{1}, at, nil}
	harness := galetest.New(t).Input("other").InputFrom("up.side", "tags", "s", "n", "ok", "raw", "at", "none")
	effects := harness.Bolt(process(func(tuple gale.Tuple, _ *gale.Output) error {
		value := func(value any, err error) any {
			expect(t, err, nil)
			return value
		}
		cause := func(_ any, err error) error { return err }
		expect(t, []string{tuple.Source(), tuple.Stream(), tuple.Fields()[6]}, []string{"up", "side", "none"})
		expect(t, value(tuple.Values()), row)
		expect(t, []any{value(tuple.String("s")), value(tuple.Int("n")), value(tuple.Bool("ok")),
			value(tuple.Bytes("raw")), value(tuple.Time("at"))}, row[1:6])
		expect(t, value(tuple.Float("n")), 3.0)
		expectText(t, cause(tuple.Int("s")), "field `s`: expected int, found string")
		expectText(t, cause(tuple.Float("none")), "field `none`: expected float, found null")
		expectText(t, cause(tuple.Int("x")), "`up` emits no field `x`, only [tags, s, n,")

		var tags []string
		var n, skipped = 0, any(nil)
		expect(t, tuple.Get("tags", &tags), nil)
		expect(t, tuple.Scan(&skipped, &skipped, &n, &skipped, &skipped, &skipped, &skipped), nil)
		expect(t, []any{tags, n}, []any{[]string{"x", "y"}, 3})
		expectText(t, tuple.Scan(&n), "1 targets, but `up` emits [tags,")
		return nil
	})).ProcessFrom("up.side", row...)
	expect(t, effects.Acked, []int64{0})
}

func TestOnlyAHeldTupleCanBeReadLater(t *testing.T) {
	var given, held gale.Tuple
	var kept *gale.Output
	bolt := galetest.New(t).Input("word").Emits("word").Bolt(flushing{
		func(tuple gale.Tuple, out *gale.Output) error {
			given, held, kept = tuple, out.Hold(tuple), out
			return nil
		},
		func(out *gale.Output) error {
			_, err := given.String("word")
			expectText(t, err, "keep the tuple that Hold returns")
			defer out.Ack(given)
			return out.Anchored(held).Forward(held)
		},
	})
	first := bolt.Process("whale")
	expect(t, [][]int64{first.Held, first.Acked}, [][]int64{{0}, nil})
	flushed := bolt.Flush()
	flushed.ExpectRows([]any{"whale"})
	expect(t, [][]int64{flushed.Emitted[0].Anchors, flushed.Acked}, [][]int64{{0}, {0}})

	defer func() { expectText(t, recover(), "used after its method had returned") }()
	kept.Emit("late")
}

func TestAnAckThatIsUndoneIsNotLost(t *testing.T) {
	flush := func(err error) *galetest.Effects {
		var held gale.Tuple
		bolt := galetest.New(t).Input().Bolt(flushing{
			func(tuple gale.Tuple, out *gale.Output) error { held = out.Hold(tuple); return nil },
			func(out *gale.Output) error { out.Ack(held); return err },
		})
		bolt.Process()
		effects := bolt.Flush()
		expect(t, []any{len(effects.Acked), effects.Err.Error()}, []any{0, "down"})
		return effects
	}
	expect(t, flush(errors.New("down")).Failed, map[int64]string{0: "down"})
	expect(t, flush(gale.Retry("down")).Released, []int64{0})
}

func TestOpenIsToldItsPlaceAndOptions(t *testing.T) {
	harness := galetest.New(t).Direct(4).Task(1, 2).Option("wait", "2s").Option("none", nil)
	err := harness.OpenError(opening(func(c *gale.Context) error {
		expect(t, []int{c.Task(), c.Tasks(), c.DirectTasks(gale.DefaultStream), c.DirectTasks("x")}, []int{1, 2, 4, 0})
		expect(t, []any{c.Topology(), c.Component(), c.Options()["wait"]}, []any{"test", "tested", "2s"})
		wait, size := time.Duration(0), 5
		expect(t, errors.Join(c.Option("wait", &wait), c.OptionIfSet("none", &size), c.OptionIfSet("x", &size)), nil)
		expect(t, []any{wait, size}, []any{2 * time.Second, 5})
		expectText(t, c.OptionIfSet("wait", &size), "option `wait`: expected int, found string")
		return c.Option("size", &size)
	}))
	expectText(t, err, "option `size` is missing from `with`")
	expectText(t, harness.OpenError(opening(func(*gale.Context) error { panic("no") })), "panicked at")
}

type wrongTick struct{ process }

func (wrongTick) Tick(*gale.Output) {}

type pointerFlush struct{ process }

func (*pointerFlush) Flush(*gale.Output) error { return nil }

func TestAMethodThatWouldNeverRunIsAnError(t *testing.T) {
	expectText(t, galetest.New(t).OpenError(&wrongTick{}), "lacks `Tick(*gale.Output) error`")
	expectText(t, galetest.New(t).OpenError(pointerFlush{}), "register a pointer")
	expect(t, galetest.New(t).OpenError(&pointerFlush{}), nil)
}
