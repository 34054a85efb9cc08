package main

import (
	"strings"

	"gale"
)

// Shout reads changes and emits them.
type Shout struct{}

func (*Shout) Process(tuple gale.Tuple, out *gale.Output) error {
	var word, op string
	var count int64
	if err := tuple.Scan(&word, &count, &op); err != nil {
		return err
	}
	return out.Emit(strings.ToUpper(word), count, op)
}
