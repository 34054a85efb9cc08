package pack

import (
	"encoding/binary"
	"math"
	"strings"
)

// Each of these appends the shortest form, as the other SDKs do.

func AppendNull(b []byte) []byte {
	return append(b, 0xc0)
}

func AppendBool(b []byte, value bool) []byte {
	if value {
		return append(b, 0xc3)
	}
	return append(b, 0xc2)
}

func AppendInt(b []byte, value int64) []byte {
	if uint64(value) < 0x80 {
		return append(b, byte(value))
	}
	return appendWideInt(b, value)
}

func appendWideInt(b []byte, value int64) []byte {
	switch {
	case value > math.MaxUint32:
		return binary.BigEndian.AppendUint64(append(b, 0xcf), uint64(value))
	case value > math.MaxUint16:
		return binary.BigEndian.AppendUint32(append(b, 0xce), uint32(value))
	case value > math.MaxUint8:
		return binary.BigEndian.AppendUint16(append(b, 0xcd), uint16(value))
	case value > math.MaxInt8:
		return append(b, 0xcc, byte(value))
	case value >= -32:
		return append(b, byte(value))
	case value >= math.MinInt8:
		return append(b, 0xd0, byte(value))
	case value >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(b, 0xd1), uint16(value))
	case value >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(b, 0xd2), uint32(value))
	}
	return binary.BigEndian.AppendUint64(append(b, 0xd3), uint64(value))
}

func AppendFloat(b []byte, value float64) []byte {
	return binary.BigEndian.AppendUint64(append(b, 0xcb), math.Float64bits(value))
}

// AppendText appends words for people, in which what is not UTF-8 is replaced.
func AppendText(b []byte, text string) []byte {
	return appendString(b, strings.ToValidUTF8(text, "\uFFFD"))
}

func appendString(b []byte, value string) []byte {
	switch n := len(value); {
	case n < 32:
		b = append(b, 0xa0|byte(n))
	case n <= math.MaxUint8:
		b = append(b, 0xd9, byte(n))
	default:
		b = appendLongLength(b, 0xda, n)
	}
	return append(b, value...)
}

func AppendBytes(b, value []byte) []byte {
	if len(value) <= math.MaxUint8 {
		b = append(b, 0xc4, byte(len(value)))
	} else {
		b = appendLongLength(b, 0xc5, len(value))
	}
	return append(b, value...)
}

// AppendList starts a list or a row; n values must follow.
func AppendList(b []byte, n int) []byte {
	if n < 16 {
		return append(b, 0x90|byte(n))
	}
	return appendLongLength(b, 0xdc, n)
}

// AppendMap starts a map; n pairs of a string and a value must follow.
func AppendMap(b []byte, n int) []byte {
	if n < 16 {
		return append(b, 0x80|byte(n))
	}
	return appendLongLength(b, 0xde, n)
}

// In every family the tag for a 32-bit length follows the one for a 16-bit length.
func appendLongLength(b []byte, tag byte, n int) []byte {
	if n <= math.MaxUint16 {
		return binary.BigEndian.AppendUint16(append(b, tag), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(b, tag+1), uint32(n))
}
