// Package galetest runs a bolt or a spout natively, through the same code that runs it in Gale.
//
//	split := galetest.New(t).Input("line").Emits("word").Bolt(&Split{})
//	split.Process("to be").ExpectRows([]any{"to"}, []any{"be"})
package galetest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gale"
	"gale/internal/abi"
	"gale/internal/host"
	"gale/internal/pack"
)

// Harness stands in for the topology file: it says what the component reads, emits and is given.
//
// A field is a name, or a name and a type as in "count: int".
type Harness struct {
	t               testing.TB
	task, tasks     int
	options         map[string]any
	inputs, streams []map[string]any
	// By the index of an input, the fields of its key; and the indexes of those read with `all`.
	keys   map[int][]string
	shared []int
}

// New describes a component that has one task and neither reads nor emits.
func New(t testing.TB) *Harness {
	h := &Harness{t: t, tasks: 1, options: map[string]any{}, keys: map[int][]string{}}
	return h.Stream(gale.DefaultStream)
}

// Input adds an input with these fields, from a component named "input".
func (h *Harness) Input(fields ...string) *Harness {
	h.t.Helper()
	return h.InputFrom("input", fields...)
}

// InputFrom adds an input from "component" or "component.stream".
func (h *Harness) InputFrom(from string, fields ...string) *Harness {
	h.t.Helper()
	source, stream := splitFrom(from)
	h.inputs = append(h.inputs, map[string]any{"source": source, "stream": stream, "fields": h.declare(fields)})
	return h
}

// By makes the bolt `stateful`, with the input added last grouped by these fields. None is `global`.
func (h *Harness) By(fields ...string) *Harness {
	h.keys[len(h.inputs)-1] = fields
	return h
}

// All makes the bolt `stateful`, with the input added last read with `all`.
func (h *Harness) All() *Harness {
	h.shared = append(h.shared, len(h.inputs)-1)
	return h
}

// Emits gives the fields of the default stream.
func (h *Harness) Emits(fields ...string) *Harness {
	h.t.Helper()
	h.streams[0]["fields"] = h.declare(fields)
	return h
}

// Stream adds a named stream.
func (h *Harness) Stream(name string, fields ...string) *Harness {
	h.t.Helper()
	h.streams = append(h.streams, map[string]any{"name": name, "fields": h.declare(fields)})
	return h
}

// Direct has the stream added last read with `direct`, by a bolt with this many tasks.
func (h *Harness) Direct(tasks int) *Harness {
	h.streams[len(h.streams)-1]["direct_tasks"] = tasks
	return h
}

// Option adds an entry to `with`.
func (h *Harness) Option(name string, value any) *Harness {
	h.options[name] = value
	return h
}

// Task says which of how many tasks this is.
func (h *Harness) Task(task, tasks int) *Harness {
	h.task, h.tasks = task, tasks
	return h
}

// Bolt opens a bolt, and ends the test if that fails.
func (h *Harness) Bolt(bolt gale.Bolt) *Bolt {
	h.t.Helper()
	return &Bolt{task: h.mustOpen(host.Bolt, bolt)}
}

// BatchBolt opens a batch bolt, and ends the test if that fails.
func (h *Harness) BatchBolt(bolt gale.BatchBolt) *Bolt {
	h.t.Helper()
	return &Bolt{task: h.mustOpen(host.BatchBolt, bolt)}
}

// Spout opens a spout, and ends the test if that fails.
func (h *Harness) Spout(spout gale.Spout) *Spout {
	h.t.Helper()
	return &Spout{task: h.mustOpen(host.Spout, spout)}
}

// OpenError opens a bolt, batch bolt or spout only to give the error of doing so.
func (h *Harness) OpenError(operator any) error {
	h.t.Helper()
	var role host.Role
	switch operator.(type) {
	case gale.Spout:
		role = host.Spout
	case gale.Bolt:
		role = host.Bolt
	case gale.BatchBolt:
		role = host.BatchBolt
	default:
		h.t.Fatalf("a %T is neither a bolt nor a spout", operator)
	}
	_, err := h.open(role, operator)
	return err
}

func (h *Harness) mustOpen(role host.Role, operator any) task {
	h.t.Helper()
	opened, err := h.open(role, operator)
	if err != nil {
		h.t.Fatalf("cannot open: %v", err)
	}
	return opened
}

func (h *Harness) open(role host.Role, operator any) (task, error) {
	h.t.Helper()
	state := &store{isStateful: len(h.keys)+len(h.shared) > 0, cells: map[address]cell{}, timers: map[timer]int64{}}
	defer func() { state.isOpen = true }()
	opened := task{t: h.t, state: state, keys: maps.Clone(h.keys), shared: h.shared}
	opened.guest = host.NewGuest([]host.Operator{{Name: "Tested", Role: role, Value: operator}}, state.answer)
	inputs := slices.Clip(h.inputs)
	if state.isStateful {
		var key []string
		for _, index := range slices.Backward(slices.Sorted(maps.Keys(h.keys))) {
			key = h.keys[index]
		}
		opened.keys[len(inputs)] = key
		fields := h.declare(append(slices.Clip(key), "due", "is_event_time"))
		inputs = append(inputs, map[string]any{"source": "timers", "stream": gale.DefaultStream, "fields": fields})
	}
	setup := map[string]any{
		"topology": "test", "component": "tested", "operator": "Tested", "stateful": state.isStateful,
		"task": h.task, "tasks": h.tasks, "options": h.options, "inputs": inputs, "streams": h.streams,
	}
	encoded := pack.Reader(opened.encode(setup))
	encoded.Len()
	opened.setup = abi.ReadSetup(&encoded)
	return opened, opened.call(abi.Open, setup).Err
}

func (h *Harness) declare(fields []string) []any {
	h.t.Helper()
	var declared []any
	for _, field := range fields {
		name, holds, isTyped := strings.Cut(field, ":")
		if holds = strings.TrimSpace(holds); isTyped && pack.KindNamed(holds).String() != holds {
			h.t.Fatalf("field `%s`: there is no type `%s`", name, holds)
		}
		declared = append(declared, map[string]any{"name": name, "type": holds})
	}
	return declared
}

func splitFrom(from string) (source, stream string) {
	if source, stream, ok := strings.Cut(from, "."); ok {
		return source, stream
	}
	return from, gale.DefaultStream
}
