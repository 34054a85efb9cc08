package galetest

import (
	"math"
	"strconv"
	"strings"

	"gale"
	"gale/internal/pack"
)

// keyPart gives one field of a key as Gale holds it, where numbers of equal value are one key. The
// value is of a type that a bolt would read, and may be changed.
func keyPart(value any, holds pack.Kind) any {
	switch value := value.(type) {
	case float64:
		if value == math.Trunc(value) && value >= math.MinInt64 && value < math.MaxInt64 {
			return int64(value)
		}
	case gale.Decimal:
		return keyNumber(value, holds)
	case []any:
		for i, item := range value {
			value[i] = keyPart(item, pack.Any)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = keyPart(item, pack.Any)
		}
	}
	return value
}

func keyNumber(value gale.Decimal, holds pack.Kind) any {
	value = withoutTrailingZeros(value)
	if whole, err := strconv.ParseInt(value.String(), 10, 64); err == nil {
		return whole
	}
	nearest := value.Float64()
	shortest, _ := gale.ParseDecimal(strconv.FormatFloat(nearest, 'f', -1, 64))
	if holds != pack.Decimal && math.Abs(nearest) < math.MaxInt64 && shortest == value {
		return nearest
	}
	return value
}

func withoutTrailingZeros(value gale.Decimal) gale.Decimal {
	sign, digits, scale := pack.DecimalText(value.String()).Parts()
	kept := strings.TrimRight(digits, "0")
	if kept == "" {
		return gale.Decimal{}
	}
	exponent := int64(len(digits)-len(kept)) - scale
	short, _ := gale.ParseDecimal(sign + kept + "e" + strconv.FormatInt(exponent, 10))
	if max(exponent, -exponent) > 2*pack.MaxDigits {
		return short
	}
	return short.Add(gale.Decimal{})
}
