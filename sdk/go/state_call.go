package gale

import (
	"errors"
	"slices"

	"gale/internal/host"
	"gale/internal/pack"
)

// stateCall has the keyed values that came with a call, and the way to the host for all other state.
type stateCall struct {
	ask host.State
	// For each slot, its names and values as they came, and what has been written since.
	given   []pack.Reader
	written [][]writtenValue
	// What the running method has written.
	pending      []writtenValue
	isProcessing bool
	input        int64
	slot         int
	// Ends the call, so that no later input sees what the host has yet to undo.
	hasFailed bool
}

type writtenValue struct {
	name     string
	value    pack.Reader
	lifetime *int64
}

func (c *stateCall) begin(values pack.Reader) {
	for range values.Len() {
		c.given = append(c.given, values.Skip())
	}
	c.written, c.isProcessing = make([][]writtenValue, len(c.given)), true
}

// keep is called once the running method has succeeded.
func (c *stateCall) keep() {
	for _, value := range c.pending {
		c.written[c.slot] = replaced(c.written[c.slot], value)
	}
	c.pending = c.pending[:0]
}

// end appends what has been kept.
func (c *stateCall) end(b []byte) []byte {
	count := 0
	for _, ofSlot := range c.written {
		count += 4 * len(ofSlot)
	}
	b = pack.AppendList(b, count)
	for slot, ofSlot := range c.written {
		for _, it := range ofSlot {
			b = append(pack.AppendText(pack.AppendInt(b, int64(slot)), it.name), it.value...)
			if it.lifetime == nil {
				b = pack.AppendNull(b)
			} else {
				b = pack.AppendInt(b, *it.lifetime)
			}
		}
	}
	*c = stateCall{ask: c.ask, given: c.given[:0], slot: -1}
	return b
}

func (c *stateCall) get(name string) pack.Reader {
	for _, values := range [2][]writtenValue{c.pending, c.written[c.slot]} {
		if at := indexOf(values, name); at >= 0 {
			return values[at].value
		}
	}
	given := c.given[c.slot]
	for range given.Len() / 2 {
		if other, value := given.Text(), given.Skip(); other == name {
			return value
		}
	}
	return pack.AppendNull(nil)
}

func (c *stateCall) set(name string, value any, lifetime *int64) error {
	encoded, err := pack.AppendValue(nil, value, pack.MaxDepth)
	if err == nil {
		c.pending = replaced(c.pending, writtenValue{name, encoded, lifetime})
	}
	return err
}

func (c *stateCall) request(code int, isShared bool, arguments ...any) (pack.Reader, error) {
	var input any
	if c.isProcessing {
		input = c.input
	}
	request, _, err := pack.AppendRow(nil, append([]any{code, input, isShared}, arguments...))
	if err != nil {
		return nil, err
	}
	answer := pack.Reader(c.ask(request)).Items()
	if answer.Int() != 0 {
		return nil, errors.New(answer.Text())
	}
	return answer, nil
}

func indexOf(values []writtenValue, name string) int {
	return slices.IndexFunc(values, func(it writtenValue) bool { return it.name == name })
}

func replaced(values []writtenValue, value writtenValue) []writtenValue {
	if at := indexOf(values, value.name); at >= 0 {
		values[at] = value
		return values
	}
	return append(values, value)
}
