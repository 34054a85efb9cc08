package gale_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"gale"
	"gale/galetest"
)

func TestAWordIsCheckedAndCopiedAtEveryLengthWhateverFollowsIt(t *testing.T) {
	const letters = "abcdefghijklmnopqrs"
	var expected [][]any
	bolt := galetest.New(t).Input("word").Emits("word: string").Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
		word, _ := tuple.Bytes("word")
		expected = nil
		// So many that the buffer fills and grows.
		for _, rest := range strings.Split(strings.Repeat("\xff,z,", 20), ",") {
			out.Emit((string(word) + rest)[:len(word)])
			expected = append(expected, []any{string(word)})
		}
		return nil
	}))
	for n := range len(letters) {
		words := []string{letters[:n]}
		for at := range n {
			words = append(words, letters[:at]+"\x80"+letters[at+1:n], letters[:at]+"é"+letters[at+1:n])
		}
		for _, word := range words {
			if effects := bolt.Process([]byte(word)); utf8.ValidString(word) {
				effects.ExpectRows(expected...)
			} else {
				expectText(t, effects.Failed, "not UTF-8")
			}
		}
	}
}

func TestAWordIsRefusedWhereAnIntIsDeclared(t *testing.T) {
	bolt := galetest.New(t).Input().Emits("n: int").Bolt(process(func(_ gale.Tuple, out *gale.Output) error {
		for range 20 {
			out.Emit(1)
		}
		return out.Emit("one")
	}))
	expectText(t, bolt.Process().Failed, "expected int, found string")
}

func TestTheDefaultStreamsTypesAreChecked(t *testing.T) {
	for _, isForwarded := range []bool{false, true} {
		bolt := galetest.New(t).Input("a", "b").Emits("a", "b: float").Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
			if isForwarded {
				return out.Forward(tuple)
			}
			values, _ := tuple.Values()
			return out.Emit(values...)
		}))
		for _, value := range []any{1.5, 2, nil} {
			bolt.Process(strings.Repeat("x", 300), value).ExpectRows([]any{strings.Repeat("x", 300), value})
		}
		expectText(t, bolt.Process("a", "b").Failed[3], "field `b`: expected float, found string")
	}
}

func TestAWideTupleIsReadAndEmitted(t *testing.T) {
	names := strings.Split("abcdefghijklmnopq", "")
	row := make([]any, len(names))
	for i := range row {
		row[i] = strings.Repeat("x", 17*i)
	}
	galetest.New(t).Input(names...).Emits(names...).Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
		values := make([]any, len(names))
		for i, name := range names {
			values[i], _ = tuple.String(name)
		}
		return out.Emit(values...)
	})).Process(row...).ExpectRows(row)
}
