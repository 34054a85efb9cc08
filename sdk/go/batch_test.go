package gale_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"gale"
	"gale/galetest"
)

// joining emits each batch's words as one, and then does as then says to each.
func joining(t *testing.T, then func(word string, input gale.Tuple, out *gale.Output) error) *galetest.Bolt {
	each := func(batch []gale.Tuple, out *gale.Output) error {
		words := make([]string, len(batch))
		for i, tuple := range batch {
			words[i], _ = tuple.String("word")
		}
		err := out.Emit(strings.Join(words, ""))
		for i, word := range words {
			err = errors.Join(err, then(word, batch[i], out))
		}
		slices.Reverse(batch)
		return err
	}
	return galetest.New(t).Input("word").Emits("words").Option("size", 3).BatchBolt(&batches{each: each})
}

func TestABatchIsDueAtItsSizeAfterItsWaitAndAtAFlush(t *testing.T) {
	bolt := joining(t, func(string, gale.Tuple, *gale.Output) error { return nil })
	first, second, third := bolt.Process("a"), bolt.Process("b"), bolt.Process("c")
	expect(t, []time.Duration{first.Wake, second.Wake, third.Wake}, []time.Duration{100 * time.Millisecond, 0, 0})
	expect(t, [][]int64{first.Held, second.Held, second.Acked}, [][]int64{{0}, {1}, nil})
	third.ExpectRows([]any{"abc"})
	expect(t, [][]int64{third.Emitted[0].Anchors, third.Acked}, [][]int64{{0, 1, 2}, {0, 1, 2}})

	bolt.Wake().ExpectRows()
	bolt.Process("d")
	bolt.Wake().ExpectRows([]any{"d"})
	bolt.Process("e")
	bolt.Flush().ExpectRows([]any{"e"})
}

func TestABatchHasAHundredInputsByDefaultAndAtLeastOne(t *testing.T) {
	bolt := galetest.New(t).Input().Emits("n").BatchBolt(&batches{each: func(batch []gale.Tuple, out *gale.Output) error {
		return out.Emit(len(batch))
	}})
	for range 99 {
		bolt.Process().ExpectRows()
	}
	bolt.Process().ExpectRows([]any{100})
	expectText(t, galetest.New(t).Option("size", 0).OpenError(&batches{}), "cannot have a size of 0")
}

func TestInputsOfABatchCanBeSettledAndAnchoredToOneByOne(t *testing.T) {
	bolt := joining(t, func(word string, input gale.Tuple, out *gale.Output) error {
		switch word {
		case "r":
			out.Reject(input, errors.New("no"))
		case "h":
			out.Hold(input)
		default:
			return out.Anchored(input).Emit("alone")
		}
		return nil
	})
	bolt.Process("h")
	bolt.Process("a")
	effects := bolt.Process("r")
	expect(t, effects.Rejected, map[int64]string{2: "no"})
	expect(t, [][]int64{effects.Acked, effects.Emitted[1].Anchors}, [][]int64{{1}, {1}})
}

func TestOnlyTheGuiltyInputsOfABatchAreCharged(t *testing.T) {
	bolt := joining(t, func(word string, _ gale.Tuple, _ *gale.Output) error {
		if word == "p" {
			panic("guilty")
		}
		return map[string]error{"r": gale.Reject("no")}[word]
	})
	bolt.Process("p")
	bolt.Process("a")
	effects := bolt.Process("r")
	expect(t, effects.Rows(), [][]any{{"a"}})
	expectText(t, effects.Failed[0], "guilty")
	expect(t, []any{effects.Acked, effects.Rejected}, []any{[]int64{1}, map[int64]string{2: "no"}})
}

func TestARetryKeepsTheBatch(t *testing.T) {
	err := gale.Retry("down")
	bolt := joining(t, func(string, gale.Tuple, *gale.Output) error { return err })
	bolt.Process("a")
	bolt.Process("b")
	for _, effects := range []*galetest.Effects{bolt.Wake(), bolt.Flush(), bolt.Process("c"), bolt.Process("d")} {
		expect(t, errors.Is(effects.Err, gale.ErrRetry), true)
		expect(t, len(effects.Emitted)+len(effects.Acked), 0)
	}
	err = nil
	effects := bolt.Process("d")
	effects.ExpectRows([]any{"abc"})
	expect(t, [][]int64{effects.Acked, effects.Held}, [][]int64{{0, 1, 2}, {4}})
}
