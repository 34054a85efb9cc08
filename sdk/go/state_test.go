package gale_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"gale"
	"gale/galetest"
)

type keeper struct {
	state   gale.State
	sum     gale.ValueState[int64]
	seen    gale.ListState[int64]
	factors gale.MapState[int64]
}

func (k *keeper) Open(context *gale.Context) error {
	k.state = context.State()
	k.sum = gale.ValueOf[int64](k.state, "sum")
	k.seen = gale.ListOf[int64](k.state, "seen").Expiring(2 * time.Minute)
	k.factors = gale.MapOf[int64](context.Shared(), "factors")
	return nil
}

func (k *keeper) Process(tuple gale.Tuple, out *gale.Output) error {
	name, _ := tuple.String("name")
	n, _ := tuple.Int("n")
	if tuple.Source() == "rules" || n == 0 {
		return k.factors.Put(name, n)
	}
	sum, isSet, err := k.sum.Get()
	if err != nil {
		return err
	}
	factor, _, _ := k.factors.Get(name)
	sum += n * max(factor, 1)
	err = errors.Join(k.sum.Set(sum), k.seen.Append(n))
	if !isSet {
		err = errors.Join(err, k.state.SetTimer(time.Now().Add(time.Minute)))
	}
	if n < 0 {
		return errors.New("negative")
	}
	seen, _ := k.seen.Items()
	return errors.Join(err, out.Emit(sum, seen))
}

func (k *keeper) Timer(_ gale.Tuple, out *gale.Output) error {
	sum, _, _ := k.sum.Get()
	key, err := k.state.Key()
	return errors.Join(err, out.Emit(sum, key))
}

func numbersIn(t *testing.T) *galetest.Harness {
	return galetest.New(t).Emits("sum", "seen").Input("name", "n")
}

func TestStateIsByKeyAndIsUndoneAndExpires(t *testing.T) {
	bolt := numbersIn(t).By("name").InputFrom("rules", "name", "n").All().Bolt(&keeper{})
	bolt.Process("a", 2).ExpectRows([]any{2, []int{2}})
	bolt.Process("b", -1)
	bolt.Process("a", -1)
	bolt.ProcessFrom("rules", "a", 10).ExpectRows()
	bolt.Process("a", 3).ExpectRows([]any{32, []int{2, 3}})
	bolt.Elapse(time.Minute / 2).ExpectRows()
	bolt.Elapse(time.Minute).ExpectRows([]any{32, []string{"a"}})
	bolt.Elapse(time.Minute).ExpectRows()
	bolt.Process("a", 1).ExpectRows([]any{42, []int{1}})
}

func TestStateOutOfItsPlaceIsAnError(t *testing.T) {
	for expected, effects := range map[string]*galetest.Effects{
		"has no state":   numbersIn(t).Bolt(&keeper{}).Process("a", 1),
		"`all` grouping": numbersIn(t).By("name").Bolt(&keeper{}).Process("a", 0),
		"needs a key":    numbersIn(t).All().Bolt(&keeper{}).Process("a", 1),
	} {
		if !strings.Contains(effects.Failed[0], expected) {
			t.Errorf("%q lacks %q", effects.Failed[0], expected)
		}
	}
}

// silence reports a key once it has been silent for 10 s of event time.
type silence struct{ state gale.State }

func (s *silence) Open(context *gale.Context) error {
	s.state = context.State()
	return nil
}

func (s *silence) Process(tuple gale.Tuple, _ *gale.Output) error {
	at, _ := tuple.Int("n")
	last, due := gale.ValueOf[time.Time](s.state, "due"), time.Unix(at+10, 0)
	old, isSet, err := last.Get()
	if isSet {
		err = s.state.CancelEventTimer(old)
	}
	return errors.Join(err, last.Set(due), s.state.SetEventTimer(due))
}

func (s *silence) Timer(timer gale.Tuple, out *gale.Output) error {
	var name string
	var due time.Time
	var isEventTime bool
	return errors.Join(timer.Scan(&name, &due, &isEventTime), out.Emit(name, isEventTime))
}

func TestTheWatermarkFiresTimersInEventTime(t *testing.T) {
	bolt := numbersIn(t).By("name").Bolt(&silence{})
	for at, name := range []string{"a", "b", "a"} {
		bolt.Process(name, at).ExpectRows()
	}
	bolt.Elapse(time.Minute).ExpectRows()
	bolt.Watermark(time.Unix(10, 0)).ExpectRows()
	bolt.Watermark(time.Unix(12, 0)).ExpectRows([]any{"b", true}, []any{"a", true})
}
