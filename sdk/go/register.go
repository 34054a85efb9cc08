package gale

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"gale/internal/host"
)

// RegisterBolt offers a bolt to topologies, as `code: folder:name`. Call it from init.
//
// Each task is a program of its own, so it has this value to itself, and starts from it again
// after a crash. It panics if the name is taken.
func RegisterBolt(name string, bolt Bolt) {
	register(host.Operator{Name: name, Role: host.Bolt, Value: bolt})
}

// RegisterBatchBolt is [RegisterBolt] for a batch bolt.
func RegisterBatchBolt(name string, bolt BatchBolt) {
	register(host.Operator{Name: name, Role: host.BatchBolt, Value: bolt})
}

// RegisterSpout is [RegisterBolt] for a spout.
func RegisterSpout(name string, spout Spout) {
	register(host.Operator{Name: name, Role: host.Spout, Value: spout})
}

func register(operator host.Operator) {
	name := operator.Name
	if name == "" || strings.Contains(name, ":") || !utf8.ValidString(name) {
		panic(fmt.Sprintf("gale: %q cannot name an operator", name))
	}
	if slices.ContainsFunc(host.Operators, func(other host.Operator) bool { return other.Name == name }) {
		panic(fmt.Sprintf("gale: two operators are named `%s`", name))
	}
	host.Operators = append(host.Operators, operator)
}
