package abi

import (
	"errors"
	"fmt"

	"gale/internal/pack"
)

// DefaultStream names a component's first stream, whose fields `emits` declares.
const DefaultStream = "default"

// Setup is what a task is told when it opens.
type Setup struct {
	Topology, Component, Operator string
	Task, Tasks                   int
	Options                       map[string]any
	Inputs                        []Input
	Streams                       []Stream
	// If so, the last of Inputs is its timers.
	IsStateful bool
}

// Input is a stream that a bolt reads.
type Input struct {
	Source, Stream string
	Fields         []Field
}

// Stream is one that a component emits.
type Stream struct {
	Name   string
	Fields []Field
	// How many tasks an emit can choose from; 0 unless it is read with `direct`.
	DirectTasks int
	IsRead      bool
}

type Field struct {
	Name  string
	Holds pack.Kind
}

// CheckTarget says whether an emit may name this task, or none. If nothing reads the stream,
// any task will do.
func (s *Stream) CheckTarget(task int, isDirect bool) error {
	switch {
	case !isDirect && s.DirectTasks > 0:
		return errors.New("it is read with `direct`, so name a task")
	case isDirect && s.DirectTasks == 0 && s.IsRead:
		return errors.New("it names a task, but its readers do not use `direct`")
	case isDirect && (task < 0 || task >= s.DirectTasks && (s.DirectTasks > 0 || task>>32 > 0)):
		return fmt.Errorf("there is no task %d; its readers have %d", task, s.DirectTasks)
	}
	return nil
}

func Names(fields []Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

// ReadSetup passes over keys that it does not know.
func ReadSetup(r *pack.Reader) Setup {
	setup := r.Map()
	return Setup{
		Topology:   entry[string](setup, "topology"),
		Component:  entry[string](setup, "component"),
		Operator:   entry[string](setup, "operator"),
		Task:       int(entry[int64](setup, "task")),
		Tasks:      int(entry[int64](setup, "tasks")),
		Options:    entry[map[string]any](setup, "options"),
		Inputs:     each(setup, "inputs", readInput),
		Streams:    each(setup, "streams", readStream),
		IsStateful: entry[bool](setup, "stateful"),
	}
}

func readInput(input map[string]any) Input {
	return Input{
		Source: entry[string](input, "source"),
		Stream: entry[string](input, "stream"),
		Fields: each(input, "fields", readField),
	}
}

func readStream(stream map[string]any) Stream {
	return Stream{
		Name:        entry[string](stream, "name"),
		Fields:      each(stream, "fields", readField),
		DirectTasks: int(entry[int64](stream, "direct_tasks")),
		IsRead:      stream["is_read"] != false,
	}
}

func readField(field map[string]any) Field {
	return Field{Name: entry[string](field, "name"), Holds: pack.KindNamed(entry[string](field, "type"))}
}

// entry gives the zero value for null.
func entry[T any](entries map[string]any, key string) T {
	value, _ := entries[key].(T)
	return value
}

func each[T any](entries map[string]any, key string, read func(map[string]any) T) []T {
	var all []T
	for _, item := range entry[[]any](entries, key) {
		all = append(all, read(item.(map[string]any)))
	}
	return all
}
