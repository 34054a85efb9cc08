package host

import (
	"errors"
	"strings"
	"unsafe"
)

// Of a response's body, this much crosses at a time.
const pieceBytes = 64 << 10

//go:wasmimport gale:guest/log@1.0.0 write
func write(level uint32, message string)

//go:wasmimport gale:guest/http@1.0.0 send
func send(isText uint32, request *byte, length uint32, head unsafe.Pointer)

//go:wasmimport gale:guest/http@1.0.0 receive
func receive(most uint32, result unsafe.Pointer)

//go:wasmimport gale:guest/state@1.0.0 request
func request(isText uint32, request *byte, length uint32, answer unsafe.Pointer)

func askState(message []byte) []byte {
	var answer payload
	used := arena.used
	request(0, unsafe.SliceData(message), uint32(len(message)), unsafe.Pointer(&answer))
	arena.used = used
	return append([]byte(nil), answer.bytes.inArena()...)
}

// Log writes a line to Gale's log.
func Log(level Level, message string) {
	write(uint32(level), strings.ToValidUTF8(message, "\uFFFD"))
}

// Network is the host's HTTP. It has one exchange at a time, so its callers must take turns.
type Network struct{}

// Send gives the head of the response.
func (Network) Send(request []byte) []byte {
	var head span
	used := arena.used
	send(0, unsafe.SliceData(request), uint32(len(request)), unsafe.Pointer(&head))
	arena.used = used
	return append([]byte(nil), head.inArena()...)
}

// Receive reads more of the last response's body, and nothing at its end.
func (Network) Receive(into []byte) (int, error) {
	var result struct {
		isError uint8
		bytes   span
	}
	used := arena.used
	receive(uint32(min(len(into), pieceBytes)), unsafe.Pointer(&result))
	arena.used = used
	if result.isError != 0 {
		return 0, errors.New(string(result.bytes.inArena()))
	}
	return copy(into, result.bytes.inArena()), nil
}
