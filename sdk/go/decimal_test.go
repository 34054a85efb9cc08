package gale_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"gale"
	"gale/galetest"
)

const wide = "12345678901234567890123456789012345.678"

func decimal(text string) gale.Decimal {
	parsed, err := gale.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// readAs gives what a bolt emits that reads its input as a T, or else the error.
func readAs[T any](t *testing.T, emits string, value any) any {
	effects := galetest.New(t).Input("it").Emits(emits).Bolt(process(func(tuple gale.Tuple, out *gale.Output) error {
		var it T
		if err := tuple.Get("it", &it); err != nil {
			return err
		}
		return out.Emit(it)
	})).Process(value)
	if cause, hasFailed := effects.Failed[0]; hasFailed {
		return cause
	}
	return effects.Rows()[0][0]
}

func TestADecimalThatIsPassedOnKeepsItsText(t *testing.T) {
	for _, text := range []string{"0", "7.50", "-0.00", wide, "1.5E+3", "1e99999999999999999999", strings.Repeat("7", 300)} {
		expect(t, decimal(text).String(), text)
		nested := map[string]any{"a": []any{decimal(text), true}}
		expect(t, readAs[any](t, "it", nested), nested)
	}
	type money gale.Decimal
	expect(t, readAs[[]*money](t, "it", []any{decimal("7.50"), 3, nil}), []any{decimal("7.50"), decimal("3"), nil})
}

func TestADecimalIsReadFromText(t *testing.T) {
	expect(t, fmt.Sprint(decimal("+007.50"), decimal(".5"), decimal("5."), gale.NewDecimal(-5, 3)), "7.50 0.5 5 -0.005")
	expect(t, decimal("0"), gale.Decimal{})
	for _, wrong := range []string{"", ".", "-", "1,5", "NaN", "1e", "1e+", " 1", "1.2.3", "1e1e1", "--1"} {
		_, err := gale.ParseDecimal(wrong)
		expectText(t, err, "is not a decimal number")
	}
	var both []gale.Decimal
	expect(t, json.Unmarshal([]byte(`[`+wide+`,"7.50"]`), &both), nil)
	written, _ := json.Marshal(both)
	expect(t, string(written), "["+wide+",7.50]")
}

func TestDecimalArithmeticIsExact(t *testing.T) {
	results := fmt.Sprint(
		decimal("0.10").Add(decimal("0.2")),
		decimal(wide).Sub(decimal("0.679")).Neg(),
		decimal("19.99").Mul(decimal("-1.19")),
		decimal("1.5e3").Add(gale.Decimal{}),
		decimal("-10").Div(decimal("-3.0"), 2, gale.HalfEven),
		decimal("0.00").Neg(),
		decimal("1.0").Cmp(decimal("1.00")),
	)
	expect(t, results, "0.30 -12345678901234567890123456789012344.999 -23.7881 1500 3.33 0.00 0")
	for rounding, expected := range map[gale.Rounding]string{
		gale.HalfUp: "[3 4 -3 2 0]", gale.HalfEven: "[2 4 -2 2 0]", gale.Floor: "[2 3 -3 2 -1]",
		gale.Ceiling: "[3 4 -2 3 0]", gale.Down: "[2 3 -2 2 0]",
	} {
		var rounded []gale.Decimal
		for _, text := range []string{"2.5", "3.5", "-2.5", "2.1", "-0.1"} {
			rounded = append(rounded, decimal(text).Round(0, rounding))
		}
		expect(t, fmt.Sprint(rounded), expected)
	}
	defer func() { expectText(t, recover(), "more than 65535 digits") }()
	decimal("1e99999999999999999999").Add(gale.Decimal{})
}

func TestCodeThatWasWrittenForFloatsTakesADecimal(t *testing.T) {
	precise := decimal("0.10000000000000001")
	expect(t, readAs[float64](t, "it", precise), 0.1)
	expect(t, readAs[any](t, "it: float", precise), 0.1)
	expectText(t, readAs[float64](t, "it", decimal("1e400")), "too large for a float")
	expectText(t, readAs[any](t, "it: float", decimal("1e400")), "too large for a float")
}

func TestADecimalFieldTakes38DigitsAndNoFloat(t *testing.T) {
	expect(t, readAs[gale.Decimal](t, "it: decimal", decimal(wide)), decimal(wide))
	for _, text := range []string{wide + "9", "1e38", "1e-39"} {
		expectText(t, readAs[any](t, "it: decimal", decimal(text)), "at most 38 digits")
	}
	expectText(t, readAs[any](t, "it: decimal", 0.5), "expected decimal, found float")
	expectText(t, readAs[gale.Decimal](t, "it", 0.5), "expected decimal, found float")
	expectText(t, readAs[int64](t, "it", decimal("17000000000000000001")), "expected int, found decimal")
}

func TestWideIntsAreRefusedAndTheLastMomentOf9999IsKept(t *testing.T) {
	last := time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC)
	expect(t, readAs[time.Time](t, "it: time", last), last)
	effects := galetest.New(t).Input("it").Emits("it").Bolt(process(func(_ gale.Tuple, out *gale.Output) error {
		return out.Emit(uint64(math.MaxUint64))
	})).Process(nil)
	expectText(t, effects.Failed[0], "make it a gale.Decimal")
}

type sums struct{ state gale.State }

func (s *sums) Open(context *gale.Context) error {
	s.state = context.State()
	return nil
}

func (s *sums) Process(tuple gale.Tuple, out *gale.Output) error {
	cell := gale.ValueOf[gale.Decimal](s.state, "sum")
	amount, unread := tuple.Decimal("amount")
	sum, _, err := cell.Get()
	key, _ := s.state.Key()
	return errors.Join(unread, err, cell.Set(sum.Add(amount)), out.Emit(fmt.Sprint(key[0], sum.Add(amount))))
}

func TestStateKeepsTheScaleAndEqualNumbersAreOneKey(t *testing.T) {
	bolt := galetest.New(t).Input("price: decimal", "amount: decimal").By("price").Emits("line").Bolt(&sums{})
	for _, step := range [][2]string{
		{"7.50", "7.5 0.10"},
		{"7.5", "7.5 0.20"},
		{"17000000000000000001", "17000000000000000001 0.10"},
		{"17000000000000000002", "17000000000000000002 0.10"},
	} {
		bolt.Process(decimal(step[0]), decimal("0.10")).ExpectRows([]any{step[1]})
	}
}
