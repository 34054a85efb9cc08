// Package pack reads and writes Gale's values as MessagePack.
package pack

import (
	"fmt"
	"slices"
)

// MaxDepth is how deeply the lists and maps of one field may nest.
const MaxDepth = 128

const timeExtension = 1

// Kind is the type of a value, or what a field is declared to hold.
type Kind uint8

const (
	Any Kind = iota
	Null
	Bool
	Int
	Float
	String
	Bytes
	Time
	List
	Map
	Decimal
)

var kindNames = []string{"any", "null", "bool", "int", "float", "string", "bytes", "time", "list", "map", "decimal"}

// KindNamed gives Any for a type from a later release, which is left for the host to check.
func KindNamed(name string) Kind {
	return Kind(max(slices.Index(kindNames, name), 0))
}

func (k Kind) String() string {
	return kindNames[k]
}

// Admits says whether a field of this kind may hold found.
func (k Kind) Admits(found Kind) bool {
	return k == Any || k == found || found == Null ||
		((k == Float || k == Decimal) && found == Int) || (k == Float && found == Decimal)
}

// Mismatch is the error for a value of the wrong kind.
func Mismatch(expected, found Kind) error {
	return fmt.Errorf("expected %s, found %s", expected, found)
}
