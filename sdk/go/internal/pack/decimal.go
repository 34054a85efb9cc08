package pack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

const (
	// MaxDigits is how many digits a field that is declared `decimal` can hold.
	MaxDigits = 38
	// MaxDecimalText is the longest text that the encoding can hold.
	MaxDecimalText = math.MaxUint16

	decimalExtension = 2
)

var errDecimalText = fmt.Errorf("a decimal cannot be longer than %d characters", MaxDecimalText)

// DecimalText is the one field of gale.Decimal, by which this package knows that type. It is a JSON
// number, or empty for 0.
type DecimalText string

// NewDecimal makes a gale.Decimal. The package gale sets it, since this one cannot import that.
var NewDecimal func(text DecimalText) any

func isDecimal(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[DecimalText]()
}

// ParseDecimal also takes what JSON does not: a `+`, leading zeros, and a point at either end.
func ParseDecimal(text string) (DecimalText, error) {
	sign, whole, fraction, exponent := splitDecimal(text)
	power := exponent
	if exponent != "" {
		_, power = cutSign(exponent[1:])
	}
	if !areDigits(whole+fraction) || (exponent != "" && !areDigits(power)) {
		return "", fmt.Errorf("`%.40s` is not a decimal number", text)
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if fraction != "" {
		whole += "." + fraction
	}
	switch text = sign + whole + exponent; {
	case len(text) > MaxDecimalText:
		return "", errDecimalText
	case text == "0":
		return "", nil
	}
	return DecimalText(text), nil
}

func (t DecimalText) String() string {
	if t == "" {
		return "0"
	}
	return string(t)
}

// Parts gives it as digits / 10^scale. The digits have no leading zeros, so 0 has none.
func (t DecimalText) Parts() (sign, digits string, scale int64) {
	sign, whole, fraction, exponent := splitDecimal(string(t))
	var power int64
	if exponent != "" {
		// One that is out of range becomes the nearest that is not, which is still far too large.
		power, _ = strconv.ParseInt(exponent[1:], 10, 62)
	}
	return sign, strings.TrimLeft(whole+fraction, "0"), int64(len(fraction)) - power
}

// Float gives the nearest float, or an infinity and an error.
func (t DecimalText) Float() (float64, error) {
	nearest, err := strconv.ParseFloat(t.String(), 64)
	if err != nil {
		return nearest, errors.New("the decimal is too large for a float")
	}
	return nearest, nil
}

// CheckDecimal says whether the next value, if it is a decimal, fits a field of this kind.
func (r Reader) CheckDecimal(holds Kind) (err error) {
	if holds == Any || r.Kind() != Decimal {
		return nil
	}
	text := r.Decimal()
	if holds == Float {
		_, err = text.Float()
	} else if _, digits, scale := text.Parts(); max(int64(len(digits))+max(-scale, 0), scale) > MaxDigits {
		err = fmt.Errorf("a field of type decimal holds at most %d digits", MaxDigits)
	}
	return err
}

// splitDecimal leaves the `e` with the exponent.
func splitDecimal(text string) (sign, whole, fraction, exponent string) {
	sign, text = cutSign(text)
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		text, exponent = text[:at], text[at:]
	}
	whole, fraction, _ = strings.Cut(text, ".")
	return sign, whole, fraction, exponent
}

func cutSign(text string) (sign, rest string) {
	if rest, isNegative := strings.CutPrefix(text, "-"); isNegative {
		return "-", rest
	}
	return "", strings.TrimPrefix(text, "+")
}

func areDigits(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}

func appendDecimal(b []byte, value DecimalText) []byte {
	text := value.String()
	if len(text) <= math.MaxUint8 {
		b = append(b, 0xc7, byte(len(text)))
	} else {
		b = binary.BigEndian.AppendUint16(append(b, 0xc8), uint16(len(text)))
	}
	return append(append(b, decimalExtension), text...)
}

// Decimal also reads an int.
func (r *Reader) Decimal() DecimalText {
	var text string
	if r.Kind() == Int {
		text = strconv.FormatInt(r.Int(), 10)
	} else {
		text = string(r.borrowDecimal())
	}
	if text == "0" {
		return ""
	}
	return DecimalText(text)
}

func (r *Reader) borrowDecimal() []byte {
	length := r.unsigned(r.take(1)[0] - 0xc7)
	return r.take(1 + int(length))[1:]
}
