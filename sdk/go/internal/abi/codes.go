// Package abi names the messages between Gale and a guest. Each is a list that starts with a code.
package abi

// Events, which the host sends.
const (
	Open = iota
	Process
	Tick
	Flush
	Finish
	Next
	Settled
	Resume
	Wake
)

// Actions, any number of which begin a reply.
const (
	Emit = iota
	EmitWithID
	Hold
	Ack
	Fail
	Reject
	Release
	Unreadable
	Positions
	WakeAfter
	Values
)

// Requests for state.
const (
	Key = iota
	SetTimer
	CancelTimer
	Get
	Set
	ListLength
	ListRead
	ListAppend
	ListDropFirst
	ListClear
	MapLength
	MapRead
	MapGet
	MapPut
	MapClear
)

// Outcomes, one of which ends a reply.
const (
	Done = 64 + iota
	Retry
	Failed
	Idle
	Ended
)

// The heads of HTTP responses.
const (
	Response = iota
	Refused
	Unanswered
	RequestStarted
	RequestEnded
)

// The messages about requests that are under way together.
const (
	StartRequest = iota
	WaitForRequest
	CancelRequest
)
