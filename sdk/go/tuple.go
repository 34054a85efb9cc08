package gale

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// Tuple is one input of a bolt. Its fields are decoded only when asked for.
//
// The tuple that Process is given can be read until that returns. The one that [Output.Hold]
// returns, and those of a batch, can be read for good.
type Tuple struct {
	id    int64
	input *input
	row   pack.Reader
	// The call whose memory row lies in, or 0 if row is a copy.
	call uint64
}

type input struct {
	abi.Input
	// The call that the task is in.
	call *uint64
}

var errStale = errors.New("this tuple's values are gone: keep the tuple that Hold returns")

// Source is the component that emitted it.
func (t Tuple) Source() string {
	return t.input.Source
}

// Stream is the one that it came on: [DefaultStream], unless the source named one.
func (t Tuple) Stream() string {
	return t.input.Stream
}

// Fields names its fields, in order.
func (t Tuple) Fields() []string {
	return abi.Names(t.input.Fields)
}

// String reads a field that holds a string. Any other type is an error, and so is null.
func (t Tuple) String(field string) (string, error) {
	value, err := t.seek(field, pack.String)
	if err != nil {
		return "", err
	}
	if text, isShort := value.ShortText(); isShort {
		return string(text), nil
	}
	return value.Text(), nil
}

// Int reads a field that holds an int.
func (t Tuple) Int(field string) (int64, error) {
	value, err := t.seek(field, pack.Int)
	if err != nil {
		return 0, err
	}
	return value.Int(), nil
}

// Float reads a field that holds a float or an int, or a decimal as the nearest float.
func (t Tuple) Float(field string) (float64, error) {
	value, err := t.seek(field, pack.Float)
	if err != nil {
		return 0, err
	}
	if err := value.CheckDecimal(pack.Float); err != nil {
		return 0, unreadable(field, err)
	}
	return value.Float(), nil
}

// Decimal reads a field that holds a decimal or an int.
func (t Tuple) Decimal(field string) (Decimal, error) {
	value, err := t.seek(field, pack.Decimal)
	if err != nil {
		return Decimal{}, err
	}
	return Decimal{value.Decimal()}, nil
}

// Bool reads a field that holds a bool.
func (t Tuple) Bool(field string) (bool, error) {
	value, err := t.seek(field, pack.Bool)
	if err != nil {
		return false, err
	}
	return value.Bool(), nil
}

// Bytes reads a field that holds bytes.
func (t Tuple) Bytes(field string) ([]byte, error) {
	value, err := t.seek(field, pack.Bytes)
	if err != nil {
		return nil, err
	}
	return value.Bytes(), nil
}

// Time reads a field that holds a time.
func (t Tuple) Time(field string) (time.Time, error) {
	value, err := t.seek(field, pack.Time)
	if err != nil {
		return time.Time{}, err
	}
	return value.Time(), nil
}

// Get reads a field into the variable that target points to, such as an any, a []string, or a
// *float64 for a field that may be null.
func (t Tuple) Get(field string, target any) error {
	value, err := t.seek(field, pack.Any)
	if err != nil {
		return err
	}
	if err := value.Decode(target); err != nil {
		return unreadable(field, err)
	}
	return nil
}

// Scan reads all its fields by position, as [Tuple.Get] does one.
func (t Tuple) Scan(targets ...any) error {
	if t.isStale() {
		return atCaller(errStale)
	}
	if t.row.Len() != len(targets) {
		return atCaller(fmt.Errorf("%d targets, but `%s` emits %s", len(targets), t.Source(), listed(t.input.Fields)))
	}
	for i, target := range targets {
		if err := t.row.Decode(target); err != nil {
			return unreadable(t.input.Fields[i].Name, err)
		}
	}
	return nil
}

// Values reads all its fields, in order.
func (t Tuple) Values() ([]any, error) {
	if t.isStale() {
		return nil, atCaller(errStale)
	}
	return t.row.List(), nil
}

func (t *Tuple) isStale() bool {
	return t.call != 0 && t.call != *t.input.call
}

// kept gives a tuple that outlasts the call.
func (t Tuple) kept() Tuple {
	if t.call != 0 && !t.isStale() {
		t.row, t.call = append(pack.Reader(nil), t.row...), 0
	}
	return t
}

// seek gives a reader that stands at a field, if that holds the kind wanted.
func (t *Tuple) seek(field string, wanted pack.Kind) (pack.Reader, error) {
	if t.isStale() {
		return nil, atCaller(errStale)
	}
	value := t.row.Items()
	for i := range t.input.Fields {
		if t.input.Fields[i].Name != field {
			value.Skip()
			continue
		}
		found := value.Kind()
		if found != wanted && wanted != pack.Any && (found == pack.Null || !wanted.Admits(found)) {
			return nil, unreadable(field, pack.Mismatch(wanted, found))
		}
		return value, nil
	}
	return nil, atCaller(fmt.Errorf("`%s` emits no field `%s`, only %s", t.Source(), field, listed(t.input.Fields)))
}

func unreadable(field string, cause error) error {
	return atCaller(fmt.Errorf("field `%s`: %w", field, cause))
}

func listed(fields []abi.Field) string {
	return "[" + strings.Join(abi.Names(fields), ", ") + "]"
}
