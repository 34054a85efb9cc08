package galetest

import (
	"fmt"
	"strings"
	"testing"

	"gale"
)

type recorder struct {
	testing.TB
	complaints string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.complaints += fmt.Sprintf(format, args...)
}

type double struct{}

func (double) Process(tuple gale.Tuple, out *gale.Output) error {
	n, err := tuple.Int("n")
	if err != nil {
		return err
	}
	return out.Emit(2 * n)
}

func TestExpectRowsComplainsOfAnyDifferenceOrFailure(t *testing.T) {
	for _, c := range []struct {
		input     any
		rows      [][]any
		complaint string
	}{
		{2, [][]any{{uint8(4)}}, ""},
		{2, [][]any{{4.0}}, "expected"},
		{2, nil, "emitted"},
		{"two", nil, "input 0 failed"},
	} {
		heard := &recorder{TB: t}
		New(heard).Input("n").Emits("twice: int").Bolt(double{}).Process(c.input).ExpectRows(c.rows...)
		if (heard.complaints == "") != (c.complaint == "") || !strings.Contains(heard.complaints, c.complaint) {
			t.Errorf("%v, expected to give %v: %q", c.input, c.rows, heard.complaints)
		}
	}
}
