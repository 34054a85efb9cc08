package main

import (
	"errors"
	"fmt"
	"time"

	"gale"
)

// Numbers emits `say N` under the id N up to `last`, but for 3, which fails once downstream, and 5,
// which is unreadable. When every tuple has been acked, it says how many it was told of.
type Numbers struct {
	n, last             int64
	open, acked, failed int
	again               []int64
}

func (s *Numbers) Open(context *gale.Context) error {
	return context.Option("last", &s.last)
}

func (s *Numbers) Resume(saved gale.Positions) error {
	return saved.Get("numbers", &s.n)
}

func (s *Numbers) Positions() gale.Positions {
	return gale.Positions{"numbers": s.n}
}

func (s *Numbers) Next(out *gale.Output) (gale.Next, error) {
	switch {
	case len(s.again) > 0:
		id := s.again[0]
		s.again = s.again[1:]
		return gale.Wait(5 * time.Millisecond), out.WithID(id).Emit(fmt.Sprintf("say %d again", id))
	case s.n == s.last && s.open > 0:
		return gale.Idle, nil
	case s.n == s.last:
		return gale.Ended, out.Emit(fmt.Sprintf("say acked %d failed %d", s.acked, s.failed))
	}
	s.n++
	if s.n == 5 {
		out.Unreadable([]byte{255, 5}, "numbers:5", errors.New("not a number"))
		return gale.More, nil
	}
	s.open++
	if s.n == 3 {
		return gale.More, out.WithID(3).Emit("fail-once")
	}
	return gale.More, out.WithID(s.n).Emit(fmt.Sprint("say ", s.n))
}

func (s *Numbers) Ack(int64) error {
	s.acked++
	s.open--
	return nil
}

func (s *Numbers) Fail(id int64) error {
	s.failed++
	s.again = append(s.again, id)
	return nil
}
