package host

import "unsafe"

// Room for the largest tuple, the rest of its call, and an HTTP response's head or a piece of its
// body. It holds no pointers and starts as zeros, so only the pages that get used are resident.
const arenaBytes = 18 << 20

// arena is where the host puts what it passes in. It is a stack: each call into the guest, and each
// call out of it, frees what was allocated for it.
var arena struct {
	bytes [arenaBytes]byte
	used  uint32
	// Below this is the memory of the WASI adapter, which it takes as Go's runtime starts.
	floor uint32
}

func init() {
	arena.floor = arena.used
}

// realloc may not enter Go's runtime, so it has no heap and no stack check. It is called before
// that has started and from within it, and at times when the host refuses every import.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, align, size uint32) uint32 {
	base := uint32(uintptr(unsafe.Pointer(&arena.bytes)))
	start := (base+arena.used+align-1)&^(align-1) - base
	if old != 0 && size <= oldSize {
		return old
	}
	if old != 0 && old+oldSize == base+arena.used {
		start = old - base
	}
	if uint64(start)+uint64(size) > arenaBytes {
		// The host finds this out of bounds, and reports a crash.
		return -align
	}
	if old != 0 && old != base+start {
		for i := range oldSize {
			arena.bytes[start+i] = arena.bytes[old-base+i]
		}
	}
	arena.used = start + size
	return base + start
}

// span is a list or a string, as the canonical ABI lays it out. It does not keep its bytes alive.
type span struct {
	address, length uint32
}

// spanOf needs items that are not on a stack, which may move.
func spanOf[T any](items []T) span {
	return span{uint32(uintptr(unsafe.Pointer(unsafe.SliceData(items)))), uint32(len(items))}
}

// inArena gives the bytes that the host has put there.
func (s span) inArena() []byte {
	if s.length == 0 {
		return nil
	}
	start := s.address - uint32(uintptr(unsafe.Pointer(&arena.bytes)))
	return arena.bytes[start : start+s.length : start+s.length]
}
