package gale_test

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"gale"
)

// Operators that a test writes in place.

type process func(gale.Tuple, *gale.Output) error

func (p process) Process(tuple gale.Tuple, out *gale.Output) error { return p(tuple, out) }

type flushing struct {
	process
	flush func(*gale.Output) error
}

func (f flushing) Flush(out *gale.Output) error { return f.flush(out) }

type opening func(*gale.Context) error

func (o opening) Open(context *gale.Context) error     { return o(context) }
func (opening) Process(gale.Tuple, *gale.Output) error { return nil }

type batches struct {
	gale.Batching
	each func([]gale.Tuple, *gale.Output) error
}

func (b *batches) Open(context *gale.Context) error { return context.OptionIfSet("size", &b.Size) }

func (b *batches) ProcessBatch(batch []gale.Tuple, out *gale.Output) error { return b.each(batch, out) }

type next func(*gale.Output) (gale.Next, error)

func (n next) Next(out *gale.Output) (gale.Next, error) { return n(out) }

func expect(t *testing.T, found, expected any) {
	t.Helper()
	if !reflect.DeepEqual(found, expected) {
		t.Errorf("\n   found %#v\nexpected %#v", found, expected)
	}
}

func expectText(t *testing.T, found any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(found), part) {
		t.Errorf("no `%s` in: %v", part, found)
	}
}

// nextLine is the place of the line after its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d:", file, line+1)
}
