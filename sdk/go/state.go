package gale

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// State is what Gale keeps for a `stateful` bolt: that of whichever key is being processed, or that
// which all tasks share. Reach it through [ValueOf], [ListOf] and [MapOf].
//
// It and its parts hold nothing themselves, so make them once, in Open. What a method changes is
// undone if it fails. Use them from one goroutine at a time.
type State struct {
	call     *stateCall
	isShared bool
}

var errNoState = errors.New("this state is not from a Context: make it in Open")

// Key gives the values of the fields under `by`.
func (s State) Key() ([]any, error) {
	key, err := s.ask(abi.Key)
	if err != nil {
		return nil, err
	}
	return key.List(), nil
}

// SetTimer has [Timed.Timer] run for this key once the clock reaches due.
func (s State) SetTimer(due time.Time) error {
	_, err := s.ask(abi.SetTimer, due)
	return err
}

// CancelTimer removes this key's timer for that time, if it has one.
func (s State) CancelTimer(due time.Time) error {
	_, err := s.ask(abi.CancelTimer, due)
	return err
}

// SetEventTimer has [Timed.Timer] run for this key once the watermark reaches due.
func (s State) SetEventTimer(due time.Time) error {
	_, err := s.ask(abi.SetTimer, due, true)
	return err
}

// CancelEventTimer removes this key's timer for that event time, if it has one.
func (s State) CancelEventTimer(due time.Time) error {
	_, err := s.ask(abi.CancelTimer, due, true)
	return err
}

func (s State) ask(code int, arguments ...any) (pack.Reader, error) {
	if s.call == nil {
		return nil, atCaller(errNoState)
	}
	answer, err := s.call.request(code, s.isShared, arguments...)
	if err != nil {
		return nil, atCaller(err)
	}
	return answer, nil
}

type cell struct {
	state State
	name  string
	// In microseconds.
	lifetime *int64
}

func newCell(state State, name string) cell {
	return cell{state: state, name: strings.ToValidUTF8(name, "\uFFFD")}
}

func (c cell) expiring(after time.Duration) cell {
	c.lifetime = new(max(after.Microseconds(), 0))
	return c
}

func (c cell) ask(code int, arguments ...any) (pack.Reader, error) {
	return c.state.ask(code, append([]any{c.name}, arguments...)...)
}

func (c cell) change(code int, arguments ...any) error {
	_, err := c.ask(code, arguments...)
	return err
}

func (c cell) length(code int) (int, error) {
	length, err := c.ask(code)
	if err != nil {
		return 0, err
	}
	return int(length.Int()), nil
}

// each asks for page after page, and has read take one item at a time.
func (c cell) each(code int, read func(page *pack.Reader) error) error {
	for count := 0; ; {
		page, err := c.ask(code, count)
		if err != nil || page.Len() == 0 {
			return err
		}
		for ; len(page) > 0; count++ {
			if err := read(&page); err != nil {
				return c.blamed(err)
			}
		}
	}
}

func (c cell) blamed(cause error) error {
	if cause == nil {
		return nil
	}
	return atCaller(fmt.Errorf("state `%s`: %w", c.name, cause))
}

func decoded[T any](c cell, value pack.Reader, err error) (result T, isSet bool, _ error) {
	if err != nil || value.Kind() == pack.Null {
		return result, false, err
	}
	err = c.blamed(value.Decode(&result))
	return result, err == nil, err
}

// ValueState is one value, of any type that a field can be. It is the cheapest form of state, and
// is copied whole at each use.
type ValueState[T any] struct{ cell cell }

// ValueOf names a value in a state.
func ValueOf[T any](state State, name string) ValueState[T] {
	return ValueState[T]{newCell(state, name)}
}

// Expiring has it vanish this long after it was last set.
func (v ValueState[T]) Expiring(after time.Duration) ValueState[T] {
	return ValueState[T]{v.cell.expiring(after)}
}

// Get gives the zero value if there is none.
func (v ValueState[T]) Get() (value T, isSet bool, err error) {
	if v.isHere() {
		return decoded[T](v.cell, v.cell.state.call.get(v.cell.name), nil)
	}
	answer, err := v.cell.ask(abi.Get)
	return decoded[T](v.cell, answer, err)
}

// Set replaces it. Nil clears it.
func (v ValueState[T]) Set(value T) error {
	return v.write(value)
}

// Clear removes it.
func (v ValueState[T]) Clear() error {
	return v.write(nil)
}

func (v ValueState[T]) write(value any) error {
	if v.isHere() {
		return v.cell.blamed(v.cell.state.call.set(v.cell.name, value, v.cell.lifetime))
	}
	return v.cell.change(abi.Set, value, v.cell.lifetime)
}

func (v ValueState[T]) isHere() bool {
	state := v.cell.state
	return state.call != nil && state.call.slot >= 0 && !state.isShared
}

// ListState is a queue of values. A change costs the same however long it is.
type ListState[T any] struct{ cell cell }

// ListOf names a list in a state.
func ListOf[T any](state State, name string) ListState[T] {
	return ListState[T]{newCell(state, name)}
}

// Expiring has all of it vanish this long after the last Append.
func (l ListState[T]) Expiring(after time.Duration) ListState[T] {
	return ListState[T]{l.cell.expiring(after)}
}

// Len is how many items it has.
func (l ListState[T]) Len() (int, error) {
	return l.cell.length(abi.ListLength)
}

// Items reads all of it, oldest first.
func (l ListState[T]) Items() ([]T, error) {
	items := []T{}
	err := l.cell.each(abi.ListRead, func(page *pack.Reader) error {
		items = append(items, *new(T))
		return page.Decode(&items[len(items)-1])
	})
	return items, err
}

// Append adds an item at its end.
func (l ListState[T]) Append(value T) error {
	return l.cell.change(abi.ListAppend, value, l.cell.lifetime)
}

// DropFirst removes the oldest items.
func (l ListState[T]) DropFirst(count int) error {
	return l.cell.change(abi.ListDropFirst, count)
}

// Clear removes every item.
func (l ListState[T]) Clear() error {
	return l.cell.change(abi.ListClear)
}

// MapState has values by name. Using one costs the same however many there are.
type MapState[T any] struct{ cell cell }

// MapOf names a map in a state.
func MapOf[T any](state State, name string) MapState[T] {
	return MapState[T]{newCell(state, name)}
}

// Expiring has all of it vanish this long after the last Put.
func (m MapState[T]) Expiring(after time.Duration) MapState[T] {
	return MapState[T]{m.cell.expiring(after)}
}

// Len is how many entries it has.
func (m MapState[T]) Len() (int, error) {
	return m.cell.length(abi.MapLength)
}

// Get gives the zero value if there is no such entry.
func (m MapState[T]) Get(name string) (value T, isSet bool, err error) {
	answer, err := m.cell.ask(abi.MapGet, name)
	return decoded[T](m.cell, answer, err)
}

// Entries reads all of it.
func (m MapState[T]) Entries() (map[string]T, error) {
	entries := map[string]T{}
	err := m.cell.each(abi.MapRead, func(page *pack.Reader) error {
		var value T
		name, err := page.Text(), page.Decode(&value)
		entries[name] = value
		return err
	})
	return entries, err
}

// Put adds or replaces an entry. Nil removes it.
func (m MapState[T]) Put(name string, value T) error {
	return m.cell.change(abi.MapPut, name, value, m.cell.lifetime)
}

// Remove takes an entry out, if it is there.
func (m MapState[T]) Remove(name string) error {
	return m.cell.change(abi.MapPut, name, nil, nil)
}

// Clear removes every entry.
func (m MapState[T]) Clear() error {
	return m.cell.change(abi.MapClear)
}
