package host

import (
	"runtime"
	"unsafe"
)

// A variant's or an enum's case takes one byte and is padded to four, so these are little-endian
// words. Every first case is 0: `bytes`, `message-pack` and `spout`.

type payload struct {
	isText uint32
	bytes  span
}

type entry struct {
	name span
	role uint32
}

// The host reads results after the export has returned, so these hold them, and what they point to.
var (
	manifest struct {
		encoding            uint32
		operators, features span
		entries             []entry
		names               [][]byte
	}
	reply struct {
		actions, rows payload
		kept          [2][]byte
	}
)

var guest Guest

// The optional parts of the protocol that this SDK understands.
var (
	decimalFeature = []byte("decimal")
	features       [1]span
)

//go:wasmexport gale:guest/operator@1.0.0#describe
func describe() unsafe.Pointer {
	if len(Operators) == 0 {
		Log(Error, "nothing is registered: call gale.RegisterBolt or the like from `init`, since `main` does not run")
	}
	manifest.entries, manifest.names = make([]entry, len(Operators)), make([][]byte, len(Operators))
	for i, operator := range Operators {
		manifest.names[i] = []byte(operator.Name)
		manifest.entries[i].name = spanOf(manifest.names[i])
		if operator.Role != Spout {
			manifest.entries[i].role = 1
		}
	}
	features[0] = spanOf(decimalFeature)
	manifest.operators, manifest.features = spanOf(manifest.entries), spanOf(features[:])
	return unsafe.Pointer(&manifest)
}

//go:wasmexport gale:guest/operator@1.0.0#call
func call(_, event, eventLength, _, rows, rowsLength uint32) unsafe.Pointer {
	if guest == nil {
		guest = NewGuest(Operators, askState)
	}
	// Nothing preempts this goroutine, so the collector's workers, timers and the user's own
	// goroutines would otherwise never run.
	runtime.Gosched()
	actions, emitted := guest(span{event, eventLength}.inArena(), span{rows, rowsLength}.inArena())
	reply.kept = [2][]byte{actions, emitted}
	reply.actions.bytes, reply.rows.bytes = spanOf(actions), spanOf(emitted)
	arena.used = arena.floor
	return unsafe.Pointer(&reply)
}
