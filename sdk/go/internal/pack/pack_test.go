package pack

import (
	"encoding/hex"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

func encode(t *testing.T, value any) Reader {
	t.Helper()
	encoded, err := AppendValue(nil, value, MaxDepth)
	if err != nil {
		t.Fatalf("%.80v: %v", value, err)
	}
	return encoded
}

func nested(depth int, wrap func(any) any) (value any) {
	for range depth {
		value = wrap(value)
	}
	return value
}

func inList(value any) any { return []any{value} }
func inMap(value any) any  { return map[string]any{"k": value} }

func TestEachValueTakesItsShortestFormAndComesBack(t *testing.T) {
	text := strings.Repeat
	for _, c := range []struct {
		value any
		start string
	}{
		{nil, "c0"}, {false, "c2"}, {true, "c3"},
		{int64(0), "00"}, {int64(127), "7f"}, {int64(128), "cc80"}, {int64(256), "cd0100"},
		{int64(65536), "ce00010000"}, {int64(1 << 32), "cf0000000100000000"},
		{int64(math.MaxInt64), "cf7fffffffffffffff"}, {int64(-1), "ff"}, {int64(-32), "e0"},
		{int64(-33), "d0df"}, {int64(-128), "d080"}, {int64(-129), "d1ff7f"},
		{int64(-32769), "d2ffff7fff"}, {int64(math.MinInt32 - 1), "d3ffffffff7fffffff"},
		{int64(math.MinInt64), "d38000000000000000"},
		{1.5, "cb3ff8000000000000"}, {math.Inf(-1), "cbfff0000000000000"},
		{"", "a0"}, {"🐳", "a4f09f90b3"}, {text("a", 31), "bf61"}, {text("a", 32), "d92061"},
		{text("a", 256), "da010061"}, {text("a", 65536), "db0001000061"},
		{[]byte{}, "c400"}, {make([]byte, 256), "c50100"}, {make([]byte, 65536), "c600010000"},
		{time.UnixMicro(-1).UTC(), "d701ffffffffffffffff"},
		{time.UnixMicro(math.MinInt64).UTC(), "d7018000000000000000"},
		{time.UnixMicro(math.MaxInt64).UTC(), "d7017fffffffffffffff"},
		{[]any{}, "90"}, {make([]any, 16), "dc0010c0"}, {make([]any, 65536), "dd00010000c0"},
		{map[string]any{}, "80"}, {map[string]any{"b": nil, "a": true}, "82a161c3a162c0"},
		{nested(MaxDepth, inList), "9191"}, {nested(MaxDepth, inMap), "81a16b81"},
	} {
		encoded := encode(t, c.value)
		if found := hex.EncodeToString(encoded); !strings.HasPrefix(found, c.start) {
			t.Errorf("%.40v is %.40s, not %s", c.value, found, c.start)
		}
		followed := append(encoded[:len(encoded):len(encoded)], 0x07)
		skipping := followed
		if back := followed.Value(); !reflect.DeepEqual(back, c.value) || len(followed) != 1 {
			t.Errorf("%.40v came back as %.40v", c.value, back)
		}
		if skipped := skipping.Skip(); len(skipped) != len(encoded) || skipping.Int() != 7 {
			t.Errorf("skipping %.40v took %d bytes of %d", c.value, len(skipped), len(encoded))
		}
	}
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Copysign(0, -1), 5e-324} {
		encoded := encode(t, value)
		if back := encoded.Float(); math.Float64bits(back) != math.Float64bits(value) {
			t.Errorf("%v came back as %v", value, back)
		}
	}
	single := Reader{0xca, 0x3f, 0xc0, 0, 0}
	if value := single.Value(); value != 1.5 {
		t.Errorf("a 32-bit 1.5 was read as %v", value)
	}
}

func TestOtherGoTypesBecomeTheValuesThatTheyStandFor(t *testing.T) {
	type name string
	at := time.Date(2024, 2, 29, 1, 0, 0, 1999, time.FixedZone("east", 3600))
	inUTC := time.Date(2024, 2, 29, 0, 0, 0, 1000, time.UTC)
	for _, c := range [][2]any{
		{int8(-3), int64(-3)}, {uint(7), int64(7)}, {float32(0.5), 0.5}, {name("x"), "x"},
		{new(3), int64(3)}, {(*int)(nil), nil}, {[2]byte{1, 2}, []byte{1, 2}}, {[]byte(nil), []byte{}},
		{[]string(nil), []any{}}, {[][]int{{1}}, []any{[]any{int64(1)}}},
		{at, inUTC}, {&at, inUTC}, {map[name]time.Time{"at": at}, map[string]any{"at": inUTC}},
	} {
		encoded := encode(t, c[0])
		if found := encoded.Value(); !reflect.DeepEqual(found, c[1]) {
			t.Errorf("%#v became %#v", c[0], found)
		}
	}
}

func TestWhatGaleCannotCarryIsRefused(t *testing.T) {
	var loop any
	loop = &loop
	cycle := map[string]any{}
	cycle["self"] = cycle
	for i, c := range []struct {
		value any
		cause string
	}{
		{"\xff", "not UTF-8"}, {"\xed\xa0\x80", "not UTF-8"}, {[]string{"a\x80"}, "not UTF-8"},
		{map[string]any{"\xff": 1}, "not UTF-8"}, {map[string]int{"\xff": 1}, "not UTF-8"},
		{uint64(1 << 63), "9223372036854775808 is out of range"}, {[]uint{1 << 63}, "out of range"},
		{time.UnixMicro(math.MaxInt64).Add(time.Microsecond), "time is out of range"},
		{time.UnixMicro(math.MinInt64).Add(-1), "time is out of range"},
		{nested(MaxDepth+1, inList), "128 deep"}, {nested(MaxDepth+1, inMap), "128 deep"},
		{nested(MaxDepth+1, func(v any) any { return [1]any{v} }), "128 deep"},
		{loop, "128 deep"}, {cycle, "128 deep"},
		{struct{}{}, "a struct {} is no value"}, {map[int]int{}, "map with string keys"},
	} {
		_, culprit, err := AppendRow(make([]byte, 0, 64), []any{"fine", c.value})
		if err == nil || culprit != 1 || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("case %d: value %d gave %v", i, culprit, err)
		}
	}
}

func TestAValueIsReadIntoAnyTypeThatHoldsIt(t *testing.T) {
	type level uint8
	for _, c := range [][2]any{
		{255, level(255)}, {2, 2.0}, {0.5, float32(0.5)}, {true, true}, {"1m30s", 90 * time.Second},
		{nil, (*string)(nil)}, {"a", new("a")}, {[]byte{1}, []byte{1}},
		{[]any{1, nil}, []*int{new(1), nil}}, {[]any{nil, 1}, []any{nil, int64(1)}},
		{time.Unix(1, 0), time.Unix(1, 0).UTC()},
		{map[string]any{"a": []any{"x"}, "b": []any{}}, map[string][]string{"a": {"x"}, "b": {}}},
	} {
		target := reflect.New(reflect.TypeOf(c[1]))
		if err := Convert(c[0], target.Interface()); err != nil || !reflect.DeepEqual(target.Elem().Interface(), c[1]) {
			t.Errorf("%#v was read as %#v: %v", c[0], target.Elem(), err)
		}
	}
}

func TestAValueIsNeverBentToFit(t *testing.T) {
	for cause, c := range map[string][2]any{
		"256 is out of range for a uint8":                {256, new(uint8)},
		"-1 is out of range for a uint64":                {-1, new(uint64)},
		"1e+300 is out of range for a float32":           {1e300, new(float32)},
		"expected int, found float":                      {1.5, new(int)},
		"expected string, found null":                    {nil, new(string)},
		"expected bytes, found string":                   {"a", new([]byte)},
		"item 1: expected int, found string":             {[]any{1, "2"}, new([]int)},
		"entry `k`: expected bool, found int":            {inMap(1), new(map[string]bool)},
		"expected a duration such as `100ms`, found int": {5, new(time.Duration)},
		"cannot read into a struct {}":                   {1, new(struct{})},

		"cannot read into a int: pass a pointer to a variable": {1, 0},
	} {
		if err := Convert(c[0], c[1]); err == nil || err.Error() != cause {
			t.Errorf("%v, not %s", err, cause)
		}
	}
}
