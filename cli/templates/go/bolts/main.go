// The topology's bolts.
package main

import (
	"maps"
	"slices"
	"strings"

	"gale"
)

func init() {
	gale.RegisterBolt("Split", &Split{})
	gale.RegisterBolt("Count", &Count{})
}

// Go wants a main, but Gale does not run it.
func main() {}

// Split emits each word of a line.
type Split struct{}

func (*Split) Process(tuple gale.Tuple, out *gale.Output) error {
	line, err := tuple.String("line")
	if err != nil {
		return err
	}
	for word := range strings.FieldsSeq(line) {
		if err := out.Emit(word); err != nil {
			return err
		}
	}
	return nil
}

// Count counts words, and emits the totals that have changed on each tick and at the end.
type Count struct {
	totals  map[string]int
	changed map[string]bool
}

func (c *Count) Open(*gale.Context) error {
	c.totals, c.changed = map[string]int{}, map[string]bool{}
	return nil
}

func (c *Count) Process(tuple gale.Tuple, _ *gale.Output) error {
	word, err := tuple.String("word")
	if err != nil {
		return err
	}
	c.totals[word]++
	c.changed[word] = true
	return nil
}

func (c *Count) Tick(out *gale.Output) error {
	return c.Flush(out)
}

func (c *Count) Flush(out *gale.Output) error {
	for _, word := range slices.Sorted(maps.Keys(c.changed)) {
		if err := out.Emit(word, c.totals[word]); err != nil {
			return err
		}
	}
	clear(c.changed)
	return nil
}
