package gale

import (
	"fmt"

	"gale/internal/abi"
	"gale/internal/pack"
)

// DefaultStream names the stream whose fields `emits` declares.
const DefaultStream = abi.DefaultStream

// Context says where a task stands in its topology. It may be kept.
type Context struct {
	setup abi.Setup
	state *stateCall
}

// Topology is the topology's name.
func (c *Context) Topology() string {
	return c.setup.Topology
}

// Component is the component's name in the topology.
func (c *Context) Component() string {
	return c.setup.Component
}

// Task is this task's index within its component, from 0.
func (c *Context) Task() int {
	return c.setup.Task
}

// Tasks is how many tasks the component has.
func (c *Context) Tasks() int {
	return c.setup.Tasks
}

// DirectTasks is how many tasks a direct emit on a stream, such as [DefaultStream], can choose
// from. It is 0 if no bolt reads that stream with `direct`.
func (c *Context) DirectTasks(stream string) int {
	for _, candidate := range c.setup.Streams {
		if candidate.Name == stream {
			return candidate.DirectTasks
		}
	}
	return 0
}

// State is that of the key being processed, for a `stateful` bolt.
func (c *Context) State() State {
	return State{call: c.state}
}

// Shared is the state that all its tasks share, which only the input with `all` grouping can change.
func (c *Context) Shared() State {
	return State{call: c.state, isShared: true}
}

// Options is the component's `with`.
func (c *Context) Options() map[string]any {
	return c.setup.Options
}

// Option reads an entry of `with` into the variable that target points to. A time.Duration is read
// from text such as `100ms`.
func (c *Context) Option(name string, target any) error {
	value, isSet := c.setup.Options[name]
	if !isSet {
		return fmt.Errorf("option `%s` is missing from `with`", name)
	}
	if err := pack.Convert(value, target); err != nil {
		return fmt.Errorf("option `%s`: %w", name, err)
	}
	return nil
}

// OptionIfSet is [Context.Option], but leaves the variable as it is if the entry is absent or null.
func (c *Context) OptionIfSet(name string, target any) error {
	if c.setup.Options[name] == nil {
		return nil
	}
	return c.Option(name, target)
}
