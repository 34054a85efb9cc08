package gale

import (
	"errors"
	"fmt"
	"reflect"
)

// checkMethods finds an optional method that would never be called, because its signature is
// wrong or it needs a pointer.
func checkMethods(operator any, isSpout bool) error {
	t := reflect.TypeOf(operator)
	if t == nil {
		return errors.New("the operator is nil")
	}
	pointer := t
	if t.Kind() != reflect.Pointer {
		pointer = reflect.PointerTo(t)
	}
	// Only constant names let the linker go on dropping methods that nothing calls.
	methods := reflect.Zero(pointer)
	optional := []struct {
		method   reflect.Value
		applies  bool
		fits     bool
		expected string
	}{
		{methods.MethodByName("Open"), true, is[Opener](operator), "Open(*gale.Context) error"},
		{methods.MethodByName("Tick"), !isSpout, is[Ticker](operator), "Tick(*gale.Output) error"},
		{methods.MethodByName("Timer"), !isSpout, is[Timed](operator), "Timer(gale.Tuple, *gale.Output) error"},
		{methods.MethodByName("Flush"), !isSpout, is[Flusher](operator), "Flush(*gale.Output) error"},
		{methods.MethodByName("Finish"), !isSpout, is[Finisher](operator), "Finish(*gale.Output) error"},
		{methods.MethodByName("Ack"), isSpout, is[Acker](operator), "Ack(int64) error"},
		{methods.MethodByName("Fail"), isSpout, is[Failer](operator), "Fail(int64) error"},
		{methods.MethodByName("Resume"), isSpout, is[Resumer](operator), resumerMethods},
		{methods.MethodByName("Positions"), isSpout, is[Resumer](operator), resumerMethods},
	}
	for _, it := range optional {
		switch {
		case !it.applies || it.fits || !it.method.IsValid():
		case t != pointer:
			return fmt.Errorf("%s lacks `%s`: check the signature, and register a pointer", t, it.expected)
		default:
			return fmt.Errorf("%s lacks `%s`: check the signature", t, it.expected)
		}
	}
	return nil
}

const resumerMethods = "Resume(gale.Positions) error` or `Positions() gale.Positions"

func is[T any](operator any) bool {
	_, ok := operator.(T)
	return ok
}
