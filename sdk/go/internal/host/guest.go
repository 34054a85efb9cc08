// Package host is the border of the sandbox: the world in guest.wit, lowered by hand to the
// component model's canonical ABI.
package host

import "sync/atomic"

// Operator is one bolt or spout that the module offers.
type Operator struct {
	Name  string
	Role  Role
	Value any
}

// Role says which of package gale's interfaces an operator's value has.
type Role uint8

const (
	Spout Role = iota
	Bolt
	BatchBolt
)

// Operators are in the order of their registration.
var Operators []Operator

// Guest answers the host's calls, of which the first opens a task. What it is given lasts until it
// returns, and what it returns until its next call.
type Guest func(event, rows []byte) (actions, emitted []byte)

// NewGuest makes a guest that runs one of these operators. Package gale sets it.
var NewGuest func(operators []Operator, state State) Guest

// State answers a request for state.
type State func(request []byte) (answer []byte)

// Waits counts the times that the guest has waited on the network.
var Waits atomic.Uint32

// Level is that of a line of the log.
type Level uint32

const (
	Debug Level = iota
	Info
	Warn
	Error
)
