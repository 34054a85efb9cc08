package pack

import (
	"fmt"
	"reflect"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

// Decode reads the next value into the variable that target points to, which an error leaves as
// it was.
func (r *Reader) Decode(target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot read into a %T: pass a pointer to a variable", target)
	}
	return r.decode(pointer.Elem())
}

// Convert is Decode for a value that is not encoded.
func Convert(value, target any) error {
	encoded, err := AppendValue(nil, value, MaxDepth)
	if err != nil {
		return err
	}
	reader := Reader(encoded)
	return reader.Decode(target)
}

func (r *Reader) decode(to reflect.Value) error {
	wanted, found := kindOf(to.Type()), r.Kind()
	switch {
	case to.Kind() == reflect.Interface && to.NumMethod() == 0:
		value := r.Value()
		to.Set(reflect.ValueOf(&value).Elem())
		return nil
	case to.Kind() == reflect.Pointer:
		return r.decodePointer(to)
	case wanted == Any:
		return fmt.Errorf("cannot read into a %s", to.Type())
	case to.Type() == durationType:
		return r.decodeDuration(to)
	case found == Null || !wanted.Admits(found):
		return Mismatch(wanted, found)
	}
	if wanted == Float {
		if err := r.CheckDecimal(Float); err != nil {
			return err
		}
	}
	switch wanted {
	case Bool:
		to.SetBool(r.Bool())
	case Int:
		return setInt(to, r.Int())
	case Float:
		value := r.Float()
		if to.OverflowFloat(value) {
			return fmt.Errorf("%g is out of range for a %s", value, to.Type())
		}
		to.SetFloat(value)
	case Decimal:
		to.Set(reflect.ValueOf(NewDecimal(r.Decimal())).Convert(to.Type()))
	case String:
		to.SetString(r.Text())
	case Bytes:
		to.SetBytes(r.Bytes())
	case Time:
		to.Set(reflect.ValueOf(r.Time()))
	case List:
		return r.decodeItems(to)
	case Map:
		return r.decodeEntries(to)
	}
	return nil
}

// kindOf gives Any for a type that stands for no one kind.
func kindOf(t reflect.Type) Kind {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return Bool
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		return Int
	case kind == reflect.Float32 || kind == reflect.Float64:
		return Float
	case kind == reflect.String:
		return String
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Bytes
	case kind == reflect.Slice:
		return List
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		return Map
	case t == timeType:
		return Time
	case isDecimal(t):
		return Decimal
	}
	return Any
}

func setInt(to reflect.Value, value int64) error {
	switch {
	case to.CanInt() && !to.OverflowInt(value):
		to.SetInt(value)
	case to.CanUint() && value >= 0 && !to.OverflowUint(uint64(value)):
		to.SetUint(uint64(value))
	default:
		return fmt.Errorf("%d is out of range for a %s", value, to.Type())
	}
	return nil
}

func (r *Reader) decodePointer(to reflect.Value) error {
	if r.Kind() == Null {
		r.Skip()
		to.SetZero()
		return nil
	}
	pointer := reflect.New(to.Type().Elem())
	if err := r.decode(pointer.Elem()); err != nil {
		return err
	}
	to.Set(pointer)
	return nil
}

// A bare number is refused, since its unit would be a guess.
func (r *Reader) decodeDuration(to reflect.Value) error {
	if r.Kind() != String {
		return fmt.Errorf("expected a duration such as `100ms`, found %s", r.Kind())
	}
	duration, err := time.ParseDuration(r.Text())
	if err == nil {
		to.SetInt(int64(duration))
	}
	return err
}

func (r *Reader) decodeItems(to reflect.Value) error {
	n := r.Len()
	items := reflect.MakeSlice(to.Type(), n, n)
	for i := range n {
		if err := r.decode(items.Index(i)); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	to.Set(items)
	return nil
}

func (r *Reader) decodeEntries(to reflect.Value) error {
	n := r.Len()
	entries := reflect.MakeMapWithSize(to.Type(), n)
	key, value := reflect.New(to.Type().Key()).Elem(), reflect.New(to.Type().Elem()).Elem()
	for range n {
		key.SetString(r.Text())
		if err := r.decode(value); err != nil {
			return fmt.Errorf("entry `%s`: %w", key.String(), err)
		}
		entries.SetMapIndex(key, value)
	}
	to.Set(entries)
	return nil
}
