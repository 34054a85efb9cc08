package gale

import (
	"errors"

	"gale/internal/abi"
	"gale/internal/pack"
)

var (
	errNoTimer = errors.New("a timer is due, but the bolt has no Timer method")
	errHolding = errors.New("a stateful bolt cannot hold or settle inputs itself: keep them in state, or return an error")
)

type statefulTask struct {
	*task
	bolt Bolt
}

func (s *statefulTask) handle(code int64, event, rows pack.Reader) outcome {
	if code != abi.Process {
		return s.runOptional(code, s.bolt)
	}
	lists := event
	lists.Skip()
	lists.Skip()
	slots := lists.Skip().Items()
	s.state.begin(lists)

	var tuple Tuple
	out := &s.out
	step := func(out *Output) error { return s.step(tuple, out) }
	out.inputs = append(out.inputs, 0)
	end := s.eachInput(event, rows, &tuple, func() *failure {
		out.inputs[0], s.state.input, s.state.slot = tuple.id, tuple.id, int(slots.Int())
		failed := out.attempt(step)
		if failed == nil {
			s.state.keep()
		} else if failed.mark == ErrRetry {
			return failed
		} else {
			out.charge(tuple.id, failed)
			s.state.hasFailed = true
		}
		return nil
	})
	out.begin(abi.Values, 1)
	out.actions = s.state.end(out.actions)
	return end
}

func (s *statefulTask) step(tuple Tuple, out *Output) (err error) {
	if tuple.input != &s.inputs[len(s.inputs)-1] {
		err = s.bolt.Process(tuple, out)
	} else if timed, ok := s.bolt.(Timed); ok {
		err = timed.Timer(tuple, out)
	} else {
		return errNoTimer
	}
	if len(out.handled) > 0 {
		out.handled = nil
		return errHolding
	}
	return err
}
