package gale_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"gale"
	"gale/internal/abi"
	"gale/internal/host"
	"gale/internal/pack"
)

// Calls of many rows, which the harness does not make.

func message(values ...any) []byte {
	encoded, _, _ := pack.AppendRow(nil, values)
	return encoded
}

func opened(role host.Role, operator any) host.Guest {
	fields := func(holds string) []any { return []any{map[string]any{"name": "a", "type": holds}} }
	guest := host.NewGuest([]host.Operator{{Name: "It", Role: role, Value: operator}}, nil)
	guest(message(abi.Open, map[string]any{
		"operator": "It",
		"inputs":   []any{map[string]any{"source": "up", "fields": fields("any")}},
		"streams": []any{
			map[string]any{"name": "default", "fields": fields("any")},
			map[string]any{"name": "typed", "fields": fields("float")},
		},
	}), nil)
	return guest
}

func processing(count int, value any) (event, rows []byte) {
	return message(abi.Process, 1000, []any{[]any{0, count}}), bytes.Repeat(message(value), count)
}

func outcomeOf(actions, _ []byte) (last []any) {
	for reader := pack.Reader(actions); len(reader) > 0; {
		last = reader.List()
	}
	return last
}

func done(taken int64) []any {
	return []any{int64(abi.Done), taken}
}

func TestACallEndsOnceItHasAMebibyteToReturn(t *testing.T) {
	large := strings.Repeat("x", 400<<10)
	guest := opened(host.Bolt, process(func(_ gale.Tuple, out *gale.Output) error { return out.Emit(large) }))
	expect(t, outcomeOf(guest(processing(10, 0))), done(3))

	guest = opened(host.Spout, next(func(out *gale.Output) (gale.Next, error) { return gale.More, out.Emit(large) }))
	_, rows := guest(message(abi.Next, 10), nil)
	expect(t, len(rows)/len(large), 3)
}

func TestASlowCallEndsAfterAFewDozenTuplesOrAfterAnyWaitOnTheNetwork(t *testing.T) {
	for waits, taken := range []int64{32, 1} {
		slow := 21 * time.Millisecond
		guest := opened(host.Bolt, process(func(gale.Tuple, *gale.Output) error {
			time.Sleep(slow)
			slow = 0
			host.Waits.Add(uint32(waits))
			return nil
		}))
		expect(t, outcomeOf(guest(processing(100, 0))), done(taken))
	}
}

func TestARetryLeavesItsTupleAndTheRestWithTheHost(t *testing.T) {
	seen := 0
	guest := opened(host.Bolt, process(func(tuple gale.Tuple, out *gale.Output) error {
		if seen++; seen == 3 {
			return gale.Retry("down")
		}
		return out.Forward(tuple)
	}))
	actions, rows := guest(processing(5, "a"))
	expect(t, outcomeOf(actions, rows), []any{int64(abi.Retry), int64(2), "down"})
	expect(t, rows, slices.Concat(message("a"), message("a")))
}

func TestWhatIsReadOutlastsTheCallsMemory(t *testing.T) {
	var text string
	var held gale.Tuple
	guest := opened(host.Bolt, process(func(tuple gale.Tuple, out *gale.Output) (err error) {
		held = out.Hold(tuple)
		text, err = tuple.String("a")
		return err
	}))
	event, rows := processing(1, "whale")
	guest(event, rows)
	clear(rows)
	later, err := held.String("a")
	expect(t, []any{text, later, err}, []any{"whale", "whale", nil})
}

func TestTuplesAndEmitsAllocateNothing(t *testing.T) {
	words, at := strings.Fields("a whale of é and a-rather-longer-word-than-most"), time.Now()
	guest := opened(host.Bolt, process(func(tuple gale.Tuple, out *gale.Output) error {
		n, err := tuple.Int("a")
		for _, word := range words {
			out.Emit(word)
		}
		out.Emit(n + 1000)
		out.Emit(at.Add(time.Duration(n)))
		out.To("typed").Anchored(tuple).Emit(float64(n))
		out.Forward(tuple)
		return err
	}))
	event, rows := processing(30, 70_000)
	expect(t, outcomeOf(guest(event, rows)), done(30))
	if perCall := testing.AllocsPerRun(10, func() { guest(event, rows) }); perCall > 1 {
		t.Errorf("%v allocations for 30 tuples", perCall)
	}
}

func TestANameIsRegisteredOnce(t *testing.T) {
	defer func() {
		expectText(t, recover(), "two operators are named `Twin`")
		host.Operators = nil
	}()
	gale.RegisterBolt("Twin", process(nil))
	gale.RegisterSpout("Twin", next(nil))
}
