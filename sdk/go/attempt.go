package gale

import (
	"slices"

	"gale/internal/abi"
)

// attempt runs one of the user's methods, and undoes what it did if it fails.
func (o *Output) attempt(method func(*Output) error) *failure {
	rows, actions := len(o.rows), len(o.actions)
	o.handled, o.isRunning = o.handled[:0], true
	failed := o.guard(method)
	o.isRunning = false
	if failed != nil {
		o.undo(rows, actions, failed)
	} else if o.plainRows > 0 {
		o.coverPlainRows()
	}
	return failed
}

func (o *Output) guard(method func(*Output) error) (failed *failure) {
	hasReturned := false
	defer func() {
		if !hasReturned {
			failed = panicked(recover())
		}
	}()
	if err := method(o); err != nil {
		failed = failureOf(err)
	} else if o.refusal != nil {
		failed = failureOf(o.refusal)
	}
	hasReturned = true
	return failed
}

func (o *Output) undo(rows, actions int, failed *failure) {
	o.rows, o.actions, o.plainRows, o.refusal = o.rows[:rows], o.actions[:actions], 0, nil
	// The bolt is done with these inputs, but what it made of them is gone.
	for _, id := range o.handled {
		if _, isOwn := slices.BinarySearch(o.inputs, id); isOwn {
			continue
		}
		if failed.mark == nil {
			o.blame(abi.Fail, id, failed.text)
		} else {
			o.act(abi.Release, id)
		}
	}
}

// charge settles an input whose processing has failed, other than by Retry.
func (o *Output) charge(id int64, failed *failure) {
	if failed.mark == ErrReject {
		o.blame(abi.Reject, id, failed.text)
	} else {
		o.blame(abi.Fail, id, failed.text)
	}
}
