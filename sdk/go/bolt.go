package gale

import (
	"gale/internal/abi"
	"gale/internal/pack"
)

type boltTask struct {
	*task
	bolt Bolt
}

func (b *boltTask) handle(code int64, event, rows pack.Reader) outcome {
	if code != abi.Process {
		return b.runOptional(code, b.bolt)
	}
	var tuple Tuple
	out := &b.out
	process := func(out *Output) error { return b.bolt.Process(tuple, out) }
	out.inputs = append(out.inputs, 0)
	return b.eachInput(event, rows, &tuple, func() *failure {
		out.inputs[0] = tuple.id
		failed := out.attempt(process)
		if failed == nil || failed.mark == ErrRetry {
			return failed
		}
		out.charge(tuple.id, failed)
		return nil
	})
}

// eachInput sets tuple to each row in turn and calls take, until that gives a Retry or the call
// has done enough.
func (t *task) eachInput(event, rows pack.Reader, tuple *Tuple, take func() *failure) outcome {
	first, budget, taken := event.Int(), newBudget(), int64(0)
	tuple.call = t.calls
	for range event.Len() {
		run := event.Skip()
		run.Len()
		tuple.input = &t.inputs[run.Int()]
		for range run.Int() {
			tuple.id, tuple.row = first+taken, rows.Skip()
			if retry := take(); retry != nil {
				return outcome{taken: taken, failed: retry}
			}
			taken++
			if budget.isSpent(t.out.size()) || t.state.hasFailed {
				return outcome{taken: taken}
			}
		}
	}
	return outcome{taken: taken}
}

// runOptional runs a bolt's Tick, Flush or Finish, if it has it.
func (t *task) runOptional(code int64, bolt any) (end outcome) {
	switch code {
	case abi.Tick:
		if ticker, ok := bolt.(Ticker); ok {
			end.failed = t.out.attempt(ticker.Tick)
		}
	case abi.Flush:
		if flusher, ok := bolt.(Flusher); ok {
			end.failed = t.out.attempt(flusher.Flush)
		}
	case abi.Finish:
		if finisher, ok := bolt.(Finisher); ok {
			end.failed = t.out.attempt(finisher.Finish)
		}
	default:
		return unexpected(code, "bolt")
	}
	return end
}
