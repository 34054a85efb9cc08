package gale

import (
	"errors"
	"fmt"

	"gale/internal/abi"
	"gale/internal/host"
	"gale/internal/pack"
)

func init() {
	host.NewGuest = func(operators []host.Operator, state host.State) host.Guest {
		return (&task{offered: operators, state: stateCall{ask: state, slot: -1}}).call
	}
}

// task turns the host's events into calls of one operator's methods.
type task struct {
	offered []host.Operator
	// Nil until it has opened.
	role   role
	out    Output
	inputs []input
	state  stateCall
	// Counts calls from 1, so that a tuple can tell when its own has ended.
	calls uint64
}

// role is what differs between a bolt, a batch bolt and a spout.
type role interface {
	// handle is given an event's code, and its further elements.
	handle(code int64, event, rows pack.Reader) outcome
}

func (t *task) call(event, rows []byte) (actions, emitted []byte) {
	t.calls++
	t.out.reset()
	elements := pack.Reader(event)
	elements.Len()
	switch code := elements.Int(); {
	case code == abi.Open:
		t.out.conclude(outcome{failed: t.open(abi.ReadSetup(&elements))})
	case t.role == nil:
		t.out.conclude(outcome{failed: &failure{text: "the task is not open"}})
	default:
		t.out.conclude(t.role.handle(code, elements, rows))
	}
	return t.out.actions, t.out.rows
}

func (t *task) open(setup abi.Setup) *failure {
	for _, operator := range t.offered {
		if operator.Name != setup.Operator {
			continue
		}
		t.out = newOutput(setup.Streams, operator.Role == host.Spout)
		for _, declared := range setup.Inputs {
			t.inputs = append(t.inputs, input{declared, &t.calls})
		}
		return t.out.attempt(func(*Output) error { return t.start(operator, &Context{setup, &t.state}) })
	}
	return &failure{text: fmt.Sprintf("the module has no operator `%s`", setup.Operator)}
}

func (t *task) start(operator host.Operator, context *Context) (err error) {
	if err := checkMethods(operator.Value, operator.Role == host.Spout); err != nil {
		return err
	}
	open := func() error {
		if opener, ok := operator.Value.(Opener); ok {
			return opener.Open(context)
		}
		return nil
	}
	var opened role
	switch operator.Role {
	case host.Spout:
		opened, err = &spoutTask{t, operator.Value.(Spout)}, open()
	case host.Bolt:
		opened, err = &boltTask{t, operator.Value.(Bolt)}, open()
		if context.setup.IsStateful {
			opened = &statefulTask{t, operator.Value.(Bolt)}
		}
	case host.BatchBolt:
		if context.setup.IsStateful {
			return errors.New("a batch bolt cannot be `stateful`: gather its inputs in list state, with a timer")
		}
		opened, err = openBatchTask(t, operator.Value.(BatchBolt), open)
	}
	if err == nil {
		t.role = opened
	}
	return err
}

func unexpected(code int64, role string) outcome {
	return outcome{failed: &failure{text: fmt.Sprintf("a %s has no event %d", role, code)}}
}
