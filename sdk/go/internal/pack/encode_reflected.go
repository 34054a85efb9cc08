package pack

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

var timeType = reflect.TypeFor[time.Time]()

// appendReflected appends what only reflection can: named types, pointers, typed slices and maps.
func appendReflected(b []byte, value reflect.Value, depth int) ([]byte, error) {
	for hops := 0; value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface; hops++ {
		if hops == MaxDepth {
			return nil, errTooDeep
		}
		value = value.Elem()
	}
	switch kind := value.Kind(); {
	case kind == reflect.Invalid:
		return AppendNull(b), nil
	case kind == reflect.Bool:
		return AppendBool(b, value.Bool()), nil
	case kind == reflect.String:
		return appendUTF8(b, value.String())
	case value.CanInt():
		return AppendInt(b, value.Int()), nil
	case value.CanUint():
		return appendUint(b, value.Uint())
	case value.CanFloat():
		return AppendFloat(b, value.Float()), nil
	case value.Type() == timeType:
		return appendTime(b, timeIn(value))
	case isDecimal(value.Type()):
		return appendDecimal(b, DecimalText(value.Field(0).String())), nil
	case kind == reflect.Slice || kind == reflect.Array:
		return appendReflectedItems(b, value, depth)
	case kind == reflect.Map && value.Type().Key().Kind() == reflect.String:
		return appendReflectedEntries(b, value, depth)
	}
	return nil, fmt.Errorf("a %s is no value of Gale's: use a bool, a number, a string, []byte, "+
		"gale.Decimal, time.Time, a slice, or a map with string keys", value.Type())
}

func appendReflectedItems(b []byte, items reflect.Value, depth int) (_ []byte, err error) {
	if items.Type().Elem().Kind() == reflect.Uint8 {
		bytes := make([]byte, items.Len())
		for i := range bytes {
			bytes[i] = byte(items.Index(i).Uint())
		}
		return AppendBytes(b, bytes), nil
	}
	if depth == 0 {
		return nil, errTooDeep
	}
	b = AppendList(b, items.Len())
	for i := range items.Len() {
		if b, err = appendReflected(b, items.Index(i), depth-1); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func appendReflectedEntries(b []byte, entries reflect.Value, depth int) (_ []byte, err error) {
	if depth == 0 {
		return nil, errTooDeep
	}
	keys := entries.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	b = AppendMap(b, len(keys))
	for _, key := range keys {
		if b, err = appendUTF8(b, key.String()); err != nil {
			return nil, err
		}
		if b, err = appendReflected(b, entries.MapIndex(key), depth-1); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// timeIn reads a time without letting value escape. TypeAssert only copies a struct out, but the
// compiler cannot see that, and would have every emit of any type allocate. So it is given a copy
// that was made as plain bytes. That lies on the stack, where its pointers are tracked as usual.
func timeIn(value reflect.Value) time.Time {
	type plain = [unsafe.Sizeof(value)]byte
	var unrelated reflect.Value
	*(*plain)(unsafe.Pointer(&unrelated)) = *(*plain)(unsafe.Pointer(&value))
	at, _ := reflect.TypeAssert[time.Time](unrelated)
	return at
}
