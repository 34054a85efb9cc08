package gale

import (
	"encoding/binary"
	"unsafe"

	"gale/internal/pack"
)

// The commonest emits, with as few calls and jumps as can be, since each is dear in Go's
// WebAssembly. Anything amiss is left to an Emitter, which can say what it is.

// Emit sends a tuple on the default stream, with one value for each field of `emits`.
//
// If the values do not fit the stream, it says why. The running method then fails even if it
// returns nil, so that an unchecked emit cannot lose a tuple in silence.
//
//go:nocheckptr
//go:norace
func (o *Output) Emit(values ...any) error {
	if len(values) == 1 && o.takesWords && o.isRunning {
		word, _ := values[0].(string)
		n, start, from := len(word), len(o.rows), unsafe.Pointer(unsafe.StringData(word))
		// All of wordBytes is moved, whatever the length, since a branch on that would be
		// mispredicted. Reading past the string is safe within its page, and the excess is unused.
		if uint(n-1) < wordBytes && cap(o.rows)-start >= 2+wordBytes && uintptr(from)%pageBytes <= pageBytes-wordBytes {
			low, high, mask := *(*uint64)(from), *(*uint64)(unsafe.Add(from, 8)), &highBits[(n-1)%wordBytes]
			if isASCII := low&mask[0]|high&mask[1] == 0; isASCII {
				to := unsafe.Add(unsafe.Pointer(unsafe.SliceData(o.rows)), start)
				*(*byte)(to), *(*byte)(unsafe.Add(to, 1)) = rowOfOne, emptyString|byte(n)
				*(*uint64)(unsafe.Add(to, 2)), *(*uint64)(unsafe.Add(to, 10)) = low, high
				o.rows = o.rows[:start+2+n]
				o.plainRows++
				return nil
			}
		}
	}
	return o.emitPlain(values)
}

const (
	wordBytes = 16
	pageBytes = 4096

	// MessagePack's tags.
	rowOfOne    = 0x91
	emptyString = 0xa0
)

// highBits[n-1] has the high bit of each of the first n bytes set.
var highBits = func() (masks [wordBytes][2]uint64) {
	var bytes [wordBytes]byte
	for i := range masks {
		bytes[i] = 0x80
		masks[i] = [2]uint64{binary.NativeEndian.Uint64(bytes[:]), binary.NativeEndian.Uint64(bytes[8:])}
	}
	return masks
}()

func (o *Output) emitPlain(values []any) error {
	if o.isUntyped && len(values) == len(o.streams[0].Fields) && o.isRunning {
		if rows, _, err := pack.AppendRow(o.rows, values); err == nil {
			o.rows = rows
			o.plainRows++
			return nil
		}
	}
	return o.To(DefaultStream).Emit(values...)
}

// Forward emits an input's values as they are, without decoding them.
func (o *Output) Forward(tuple Tuple) error {
	if !o.isUntyped || len(tuple.input.Fields) != len(o.streams[0].Fields) || !o.isRunning || tuple.isStale() {
		return o.To(DefaultStream).Forward(tuple)
	}
	o.rows = append(o.rows, tuple.row...)
	o.plainRows++
	return nil
}
