package pack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
)

// Nothing in this file may let a value escape to the heap, or each emit would allocate to box it.

var (
	errNotUTF8   = errors.New("a string is not UTF-8; emit it as []byte, or use strings.ToValidUTF8")
	errTooDeep   = fmt.Errorf("values nest more than %d deep", MaxDepth)
	errTimeRange = errors.New("a time is out of range")

	earliest = time.UnixMicro(math.MinInt64)
	tooLate  = time.UnixMicro(math.MaxInt64).Add(time.Microsecond)
)

// AppendRow appends values as a row. After an error it gives the index of the one at fault.
func AppendRow(b []byte, values []any) ([]byte, int, error) {
	b = AppendList(b, len(values))
	for i, value := range values {
		var err error
		if b, err = AppendValue(b, value, MaxDepth); err != nil {
			return nil, i, err
		}
	}
	return b, 0, nil
}

// AppendValue appends a Go value whose lists and maps nest at most depth deep.
func AppendValue(b []byte, value any, depth int) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return AppendNull(b), nil
	case string:
		return appendUTF8(b, v)
	case int:
		return AppendInt(b, int64(v)), nil
	case int64:
		return AppendInt(b, v), nil
	case int32:
		return AppendInt(b, int64(v)), nil
	case uint32:
		return AppendInt(b, int64(v)), nil
	case uint64:
		return appendUint(b, v)
	case float64:
		return AppendFloat(b, v), nil
	case float32:
		return AppendFloat(b, float64(v)), nil
	case bool:
		return AppendBool(b, v), nil
	case []byte:
		return AppendBytes(b, v), nil
	case time.Time:
		return appendTime(b, v)
	case []any:
		return appendItems(b, v, depth)
	case map[string]any:
		return appendEntries(b, v, depth)
	}
	return appendReflected(b, reflect.ValueOf(value), depth)
}

func appendUTF8(b []byte, value string) ([]byte, error) {
	if !utf8.ValidString(value) {
		return nil, errNotUTF8
	}
	return appendString(b, value), nil
}

func appendUint(b []byte, value uint64) ([]byte, error) {
	if value > math.MaxInt64 {
		return nil, fmt.Errorf("%d is out of range: an int has 64 bits and a sign; make it a gale.Decimal", value)
	}
	return AppendInt(b, int64(value)), nil
}

func appendTime(b []byte, value time.Time) ([]byte, error) {
	if value.Before(earliest) || !value.Before(tooLate) {
		return nil, errTimeRange
	}
	return binary.BigEndian.AppendUint64(append(b, 0xd7, timeExtension), uint64(value.UnixMicro())), nil
}

func appendItems(b []byte, items []any, depth int) (_ []byte, err error) {
	if depth == 0 {
		return nil, errTooDeep
	}
	b = AppendList(b, len(items))
	for _, item := range items {
		if b, err = AppendValue(b, item, depth-1); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Keys are sorted, so that equal maps are equal bytes.
func appendEntries(b []byte, entries map[string]any, depth int) (_ []byte, err error) {
	if depth == 0 {
		return nil, errTooDeep
	}
	keys := make([]string, 0, 16)
	for key := range entries {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	b = AppendMap(b, len(keys))
	for _, key := range keys {
		if b, err = appendUTF8(b, key); err != nil {
			return nil, err
		}
		if b, err = AppendValue(b, entries[key], depth-1); err != nil {
			return nil, err
		}
	}
	return b, nil
}
