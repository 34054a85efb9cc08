package gale

import (
	"errors"
	"fmt"
)

// Test for these with errors.Is.
var (
	// ErrReject marks the errors of [Reject].
	ErrReject = errors.New("rejected")
	// ErrRetry marks the errors of [Retry].
	ErrRetry = errors.New("to be retried")
)

// Reject says that a tuple can never work, so it is a dead letter at once, where any other error
// has it replayed first. It formats as fmt.Errorf does, and its result may be wrapped.
func Reject(format string, args ...any) error {
	return &marked{fmt.Errorf(format, args...), ErrReject}
}

// Retry says that something else is down, so the same call is made again until it works, and no
// try is counted. It formats as fmt.Errorf does, and its result may be wrapped.
func Retry(format string, args ...any) error {
	return &marked{fmt.Errorf(format, args...), ErrRetry}
}

type marked struct {
	cause, mark error
}

func (m *marked) Error() string {
	return m.cause.Error()
}

func (m *marked) Unwrap() error {
	return m.cause
}

func (m *marked) Is(target error) bool {
	return target == m.mark
}

// failure is an error of the user's that has been asked all that is needed of it. The asking may
// itself panic, as when the error is a nil pointer.
type failure struct {
	text string
	// ErrReject, ErrRetry or nil.
	mark error
}

// failureOf goes by the outermost mark, which is the user's last word.
func failureOf(err error) *failure {
	f := &failure{text: err.Error()}
	if outermost, ok := errors.AsType[*marked](err); ok {
		f.mark = outermost.mark
	} else if errors.Is(err, ErrRetry) {
		f.mark = ErrRetry
	} else if errors.Is(err, ErrReject) {
		f.mark = ErrReject
	}
	return f
}
