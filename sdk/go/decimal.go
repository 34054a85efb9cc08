package gale

import (
	"math/big"
	"strconv"
	"strings"

	"gale/internal/pack"
)

// Decimal is an exact number that keeps its scale, so 7.50 stays 7.50. Its zero value is 0.
//
// `==` compares the text; use [Decimal.Cmp] to compare values. Arithmetic panics, which fails the
// tuple, on a division by zero and on a number of more than 65,535 digits.
type Decimal struct {
	text pack.DecimalText
}

func init() {
	pack.NewDecimal = func(text pack.DecimalText) any { return Decimal{text} }
}

// Rounding says where a result goes that has too many places.
type Rounding uint8

const (
	// HalfUp goes to the nearest, and takes a half away from zero.
	HalfUp Rounding = iota
	// HalfEven goes to the nearest, and takes a half to the even digit.
	HalfEven
	// Floor goes towards negative infinity.
	Floor
	// Ceiling goes towards positive infinity.
	Ceiling
	// Down goes towards zero.
	Down
)

// NewDecimal gives units / 10^scale, so NewDecimal(750, 2) is 7.50.
func NewDecimal(units int64, scale uint8) Decimal {
	return fromUnits(big.NewInt(units), int(scale))
}

// ParseDecimal reads a text such as `-7.50` or `1.5e3`.
func ParseDecimal(text string) (Decimal, error) {
	parsed, err := pack.ParseDecimal(text)
	return Decimal{parsed}, err
}

// String gives it as a JSON number, with all its digits.
func (d Decimal) String() string {
	return d.text.String()
}

// Float64 gives the nearest float, which may be infinite.
func (d Decimal) Float64() float64 {
	nearest, _ := d.text.Float()
	return nearest
}

// MarshalJSON writes a number with all its digits.
func (d Decimal) MarshalJSON() ([]byte, error) {
	return []byte(d.String()), nil
}

// UnmarshalJSON reads a number, or a string that holds one.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	parsed, err := ParseDecimal(strings.Trim(string(text), `"`))
	if err == nil {
		*d = parsed
	}
	return err
}

// Add gives d + other, with the larger of their scales.
func (d Decimal) Add(other Decimal) Decimal {
	a, b, scale := aligned(d, other)
	return fromUnits(a.Add(a, b), scale)
}

// Sub gives d − other, with the larger of their scales.
func (d Decimal) Sub(other Decimal) Decimal {
	a, b, scale := aligned(d, other)
	return fromUnits(a.Sub(a, b), scale)
}

// Mul gives d × other, with the sum of their scales.
func (d Decimal) Mul(other Decimal) Decimal {
	a, aScale := d.units()
	b, bScale := other.units()
	return fromUnits(a.Mul(a, b), aScale+bScale)
}

// Div gives d / other, with this many places after the point.
func (d Decimal) Div(other Decimal, places uint8, rounding Rounding) Decimal {
	a, b, _ := aligned(d, other)
	isNegative := a.Sign()*b.Sign() < 0
	whole, left := new(big.Int).QuoRem(shifted(a.Abs(a), int(places)), b.Abs(b), new(big.Int))
	half, isAway := left.Lsh(left, 1).Cmp(b), false
	switch rounding {
	case HalfUp:
		isAway = half >= 0
	case HalfEven:
		isAway = half > 0 || (half == 0 && whole.Bit(0) == 1)
	case Floor, Ceiling:
		isAway = left.Sign() > 0 && isNegative == (rounding == Floor)
	}
	if isAway {
		whole.Add(whole, big.NewInt(1))
	}
	if isNegative {
		whole.Neg(whole)
	}
	return fromUnits(whole, int(places))
}

// Round gives d with exactly this many places after the point.
func (d Decimal) Round(places uint8, rounding Rounding) Decimal {
	return d.Div(Decimal{"1"}, places, rounding)
}

// Neg gives −d.
func (d Decimal) Neg() Decimal {
	sign, digits, _ := d.text.Parts()
	if sign == "" && digits != "" {
		return mustParse("-" + d.String())
	}
	return mustParse(d.String()[len(sign):])
}

// Cmp gives -1, 0 or 1 as d is less than, equal to or greater than other.
func (d Decimal) Cmp(other Decimal) int {
	a, b, _ := aligned(d, other)
	return a.Cmp(b)
}

func (d Decimal) units() (*big.Int, int) {
	sign, digits, scale := d.text.Parts()
	if max(scale, -scale) > pack.MaxDecimalText {
		panic("a decimal has more than " + strconv.Itoa(pack.MaxDecimalText) + " digits")
	}
	units, _ := new(big.Int).SetString(sign+"0"+digits, 10)
	return shifted(units, int(max(-scale, 0))), int(max(scale, 0))
}

// aligned gives the units of both at one scale.
func aligned(first, second Decimal) (a, b *big.Int, scale int) {
	a, aScale := first.units()
	b, bScale := second.units()
	scale = max(aScale, bScale)
	return shifted(a, scale-aScale), shifted(b, scale-bScale), scale
}

func shifted(units *big.Int, places int) *big.Int {
	return units.Mul(units, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil))
}

func fromUnits(units *big.Int, scale int) Decimal {
	digits, isNegative := strings.CutPrefix(units.String(), "-")
	digits = strings.Repeat("0", max(scale-len(digits), 0)) + digits
	text := digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	if isNegative {
		text = "-" + text
	}
	return mustParse(text)
}

func mustParse(text string) Decimal {
	parsed, err := ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return parsed
}
