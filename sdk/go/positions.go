package gale

import (
	"fmt"

	"gale/internal/pack"
)

// Positions says how far a spout has come in each of its splits.
//
// A split is a part of the input that one task reads at a time, such as a partition. Its name must
// not depend on the task, since another may take it over.
type Positions map[string]any

// Get reads a split's position into the variable that target points to, and leaves that as it is
// if the split has none.
func (p Positions) Get(split string, target any) error {
	position, isSaved := p[split]
	if !isSaved {
		return nil
	}
	if err := pack.Convert(position, target); err != nil {
		return fmt.Errorf("the position of `%s`: %w", split, err)
	}
	return nil
}
