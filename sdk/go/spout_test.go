package gale_test

import (
	"errors"
	"testing"
	"time"

	"gale"
	"gale/galetest"
)

type numbers struct {
	n    int64
	told []int64
}

func (s *numbers) Resume(saved gale.Positions) error { return saved.Get("n", &s.n) }
func (s *numbers) Positions() gale.Positions         { return gale.Positions{"n": s.n} }
func (s *numbers) Ack(id int64) error                { s.told = append(s.told, id); return nil }
func (s *numbers) Fail(id int64) error               { s.told = append(s.told, -id); return errors.New("lost") }

func (s *numbers) Next(out *gale.Output) (gale.Next, error) {
	switch s.n++; s.n {
	case 2:
		out.Unreadable([]byte{2}, "line 2", errors.New("odd"))
		return gale.More, nil
	case 4:
		return gale.Ended, out.Emit(s.n)
	}
	return gale.More, out.WithID(s.n).Emit(s.n)
}

func TestASpoutGoesOnFromItsPositionsAndHearsOfItsIDs(t *testing.T) {
	harness, state := galetest.New(t).Emits("n"), &numbers{}
	first := harness.Spout(&numbers{})
	first.Resume(nil)
	before := first.Poll(2)
	expect(t, before.Emitted, []galetest.Emitted{{Stream: "default", Values: []any{int64(1)}, ID: new(int64(1))}})
	expect(t, before.Unreadable, []galetest.Unreadable{{Raw: []byte{2}, Origin: "line 2", Cause: "odd"}})

	second := harness.Spout(state)
	expectText(t, second.Resume(gale.Positions{"n": "x"}).Err, "the position of `n`: expected int")
	second.Resume(before.Positions)
	after := second.Poll(100)
	after.ExpectRows([]any{3}, []any{4})
	expect(t, []any{after.Next, after.Positions}, []any{gale.Ended, gale.Positions{"n": int64(4)}})
	second.Ack(3)
	expectText(t, second.Fail(1).Err, "lost")
	expect(t, state.told, []int64{3, -1})
}

func TestASpoutSaysWhenToAskAgain(t *testing.T) {
	for _, c := range [][2]gale.Next{
		{gale.More, gale.More},
		{gale.Idle, gale.Idle},
		{gale.Wait(time.Second), gale.Wait(time.Second)},
		{gale.Wait(-time.Hour), gale.Wait(time.Microsecond)},
		{gale.Wait(1000 * time.Hour), gale.Wait((1<<32 - 1) * time.Microsecond)},
	} {
		spout := galetest.New(t).Spout(next(func(*gale.Output) (gale.Next, error) { return c[0], nil }))
		expect(t, spout.Poll(10).Next, c[1])
	}
}

type lostPlace struct{ numbers }

func (*lostPlace) Positions() gale.Positions { return gale.Positions{"n": uint64(1 << 63)} }

type noResume struct{ next }

func (noResume) Positions() gale.Positions { return nil }

func TestPositionsThatCannotBeSavedOrResumedAreAnError(t *testing.T) {
	expectText(t, galetest.New(t).Emits("n").Spout(&lostPlace{}).Poll(1).Err, "its positions: ")
	expectText(t, galetest.New(t).OpenError(&noResume{}), "lacks `Resume(gale.Positions) error`")
}
