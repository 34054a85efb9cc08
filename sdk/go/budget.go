package gale

import (
	"time"

	"gale/internal/host"
)

const (
	// A call hands back what it has once it has run this long, so that a bolt that turns slow stays
	// within its time limit, and ticks and acks keep flowing.
	callTime = 20 * time.Millisecond
	// The same for output, so that a bolt that multiplies its input stays within its memory.
	callBytes = 1 << 20
	// Reading the clock leaves the sandbox, so it is done only this often, or after a wait.
	stepsPerClock = 32
)

// Time since this takes one reading of the clock, where time.Now takes two.
var programStart = time.Now()

// budget says when a call has done enough.
type budget struct {
	began time.Duration
	steps uint32
	waits uint32
}

func newBudget() budget {
	return budget{began: time.Since(programStart), waits: host.Waits.Load()}
}

// isSpent is asked after each tuple, with the size of the reply so far.
func (b *budget) isSpent(replyBytes int) bool {
	b.steps++
	if waits := host.Waits.Load(); waits != b.waits || b.steps%stepsPerClock == 0 {
		b.waits = waits
		if time.Since(programStart)-b.began > callTime {
			return true
		}
	}
	return replyBytes > callBytes
}
