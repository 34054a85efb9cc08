package pack

import (
	"encoding/binary"
	"math"
	"time"
)

// Reader holds what is left to read of bytes that the host or this package has written. They have
// been checked, so a reader panics on any that are malformed.
type Reader []byte

// Kind is that of the next value.
func (r Reader) Kind() Kind {
	switch tag := r[0]; {
	case tag < 0x80 || tag >= 0xe0:
		return Int
	case tag < 0x90:
		return Map
	case tag < 0xa0:
		return List
	case tag < 0xc0:
		return String
	default:
		return taggedKinds[tag-0xc0]
	}
}

// The kinds of the tags from 0xc0 on. Those that Gale does not use are Any.
var taggedKinds = [32]Kind{
	Null, Any, Bool, Bool, Bytes, Bytes, Bytes, Decimal, Decimal, Any, Float, Float, Int, Int, Int, Int,
	Int, Int, Int, Int, Any, Any, Any, Time, Any, String, String, String, List, List, Map, Map,
}

// Items gives a reader that stands at the first item of the list that is next.
func (r Reader) Items() Reader {
	if r[0] < 0xa0 {
		return r[1:]
	}
	return r[3+2*(r[0]&1):]
}

// ShortText gives the contents of a string of fewer than 256 bytes, if one is next. It is
// small enough to be inlined.
func (r Reader) ShortText() ([]byte, bool) {
	if r[0]&0xe0 == 0xa0 {
		return r[1 : 1+r[0]&0x1f], true
	}
	if r[0] == 0xd9 {
		return r[2 : 2+int(r[1])], true
	}
	return nil, false
}

// The methods from here on move past a value, which must be of their kind.

func (r *Reader) Bool() bool {
	return r.take(1)[0] == 0xc3
}

func (r *Reader) Int() int64 {
	switch tag := r.take(1)[0]; {
	case tag < 0x80 || tag >= 0xe0:
		return int64(int8(tag))
	case tag < 0xd0:
		return int64(r.unsigned(tag - 0xcc))
	default:
		unused := 64 - 8<<(tag-0xd0)
		return int64(r.unsigned(tag-0xd0)) << unused >> unused
	}
}

// Float also reads an int, and a decimal as the nearest float.
func (r *Reader) Float() float64 {
	switch (*r)[0] {
	case 0xca:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(r.take(5)[1:])))
	case 0xcb:
		return math.Float64frombits(binary.BigEndian.Uint64(r.take(9)[1:]))
	case 0xc7, 0xc8:
		nearest, _ := r.Decimal().Float()
		return nearest
	}
	return float64(r.Int())
}

// Text gives a copy of a string.
func (r *Reader) Text() string {
	return string(r.Borrow())
}

// Bytes gives a copy of bytes.
func (r *Reader) Bytes() []byte {
	return append([]byte{}, r.Borrow()...)
}

// Borrow gives the contents of a string or of bytes, with no copy.
func (r *Reader) Borrow() []byte {
	switch tag := r.take(1)[0]; {
	case tag < 0xc0:
		return r.take(int(tag & 0x1f))
	case tag < 0xd9:
		return r.take(int(r.unsigned(tag - 0xc4)))
	default:
		return r.take(int(r.unsigned(tag - 0xd9)))
	}
}

func (r *Reader) Time() time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(r.take(10)[2:]))).UTC()
}

// Len starts on a list or a map, and gives its length.
func (r *Reader) Len() int {
	tag := r.take(1)[0]
	if tag < 0xa0 {
		return int(tag & 0x0f)
	}
	return int(r.unsigned(1 + tag&1))
}

// Skip passes over any one value, and gives its bytes.
func (r *Reader) Skip() Reader {
	b, at := *r, 0
	for left := 1; left > 0; left-- {
		switch tag := b[at]; {
		case tag < 0x80:
			at++
		case tag&0xf0 == 0x90:
			at, left = at+1, left+int(tag&0x0f)
		case tag&0xe0 == 0xa0:
			at += 1 + int(tag&0x1f)
		case tag == 0xd9:
			at += 2 + int(b[at+1])
		default:
			rest := b[at:]
			left += rest.skipStart()
			at = len(b) - len(rest)
		}
	}
	*r = b[at:]
	return b[:at]
}

// skipStart passes over a scalar or the start of a list or map, and says how many values that holds.
func (r *Reader) skipStart() int {
	switch r.Kind() {
	case Null, Bool:
		r.take(1)
	case Int, Float:
		r.Float()
	case String, Bytes:
		r.Borrow()
	case Decimal:
		r.borrowDecimal()
	case Time:
		r.take(10)
	case List:
		return r.Len()
	case Map:
		return 2 * r.Len()
	default:
		panic("a value is of a type that this SDK does not know")
	}
	return 0
}

// Value gives nil, a bool, int64, float64, gale.Decimal, string, []byte, time.Time, []any or
// map[string]any.
func (r *Reader) Value() any {
	switch r.Kind() {
	case Bool:
		return r.Bool()
	case Int:
		return r.Int()
	case Float:
		return r.Float()
	case Decimal:
		return NewDecimal(r.Decimal())
	case String:
		return r.Text()
	case Bytes:
		return r.Bytes()
	case Time:
		return r.Time()
	case List:
		return r.List()
	case Map:
		return r.Map()
	}
	r.skipStart()
	return nil
}

func (r *Reader) List() []any {
	items := make([]any, r.Len())
	for i := range items {
		items[i] = r.Value()
	}
	return items
}

func (r *Reader) Map() map[string]any {
	n := r.Len()
	entries := make(map[string]any, n)
	for range n {
		key := r.Text()
		entries[key] = r.Value()
	}
	return entries
}

// unsigned reads a number of 1<<width bytes.
func (r *Reader) unsigned(width byte) uint64 {
	switch b := r.take(1 << width); width {
	case 0:
		return uint64(b[0])
	case 1:
		return uint64(binary.BigEndian.Uint16(b))
	case 2:
		return uint64(binary.BigEndian.Uint32(b))
	default:
		return binary.BigEndian.Uint64(b)
	}
}

func (r *Reader) take(n int) []byte {
	taken := (*r)[:n]
	*r = (*r)[n:]
	return taken
}
