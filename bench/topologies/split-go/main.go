// Emits each word of a line.
package main

import (
	"strings"

	"gale"
)

func init() { gale.RegisterBolt("Split", &Split{}) }

func main() {}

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
