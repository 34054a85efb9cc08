package gale

import (
	"cmp"
	"fmt"

	"gale/internal/abi"
	"gale/internal/pack"
)

type spoutTask struct {
	*task
	spout Spout
}

func (s *spoutTask) handle(code int64, event, _ pack.Reader) (end outcome) {
	resumer, isResumer := s.spout.(Resumer)
	switch code {
	case abi.Next:
		end = s.next(event.Int())
	case abi.Settled:
		end.failed = s.settled(event)
	case abi.Resume:
		if isResumer {
			end.failed = s.out.attempt(func(*Output) error { return resumer.Resume(event.Map()) })
		}
	default:
		return unexpected(code, "spout")
	}
	if isResumer {
		failed := s.out.attempt(func(*Output) error { return s.givePositions(resumer.Positions()) })
		end.failed = cmp.Or(end.failed, failed)
	}
	return end
}

func (s *spoutTask) next(most int64) (end outcome) {
	budget := newBudget()
	next := func(out *Output) (err error) {
		end.next, err = s.spout.Next(out)
		return err
	}
	for range most {
		before := s.out.size()
		end.failed = s.out.attempt(next)
		if end.failed != nil || end.next != More || s.out.size() == before || budget.isSpent(s.out.size()) {
			break
		}
	}
	return end
}

// settled tells the spout of every id, even if it fails on one, and keeps the first error.
func (s *spoutTask) settled(event pack.Reader) *failure {
	var first *failure
	tell := func(ids pack.Reader, method func(int64) error) {
		for range ids.Len() {
			id := ids.Int()
			if failed := s.out.attempt(func(*Output) error { return method(id) }); first == nil {
				first = failed
			}
		}
	}
	acked, failed := event.Skip(), event.Skip()
	if acker, ok := s.spout.(Acker); ok {
		tell(acked, acker.Ack)
	}
	if failer, ok := s.spout.(Failer); ok {
		tell(failed, failer.Fail)
	}
	return first
}

func (s *spoutTask) givePositions(positions Positions) error {
	if len(positions) == 0 {
		return nil
	}
	s.out.begin(abi.Positions, 1)
	actions, err := pack.AppendValue(s.out.actions, map[string]any(positions), pack.MaxDepth)
	if err != nil {
		return fmt.Errorf("its positions: %w", err)
	}
	s.out.actions = actions
	return nil
}
