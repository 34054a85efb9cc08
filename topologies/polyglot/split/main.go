// Emits the words of a line, as one list.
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
	return out.Emit(strings.Fields(line))
}
