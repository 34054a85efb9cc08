package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"gale"
)

type Echo struct{}

func (*Echo) Process(tuple gale.Tuple, out *gale.Output) error {
	var name string
	var value any
	if err := tuple.Scan(&name, &value); err != nil {
		return err
	}
	if err := out.Emit(name, value); err != nil {
		return err
	}
	if value, isDecimal := value.(gale.Decimal); isDecimal {
		more := value.Add(gale.NewDecimal(1, 2))
		return errors.Join(out.To("floats").Emit(name, value), out.To("decimals").Emit(name, more))
	}
	if !strings.HasPrefix(name, "float") {
		return out.To("twisted").Emit(name, twisted(value))
	}
	number, err := tuple.Float("value")
	if err != nil {
		return err
	}
	return out.To("floats").Emit(name, -number)
}

func twisted(value any) any {
	switch value := value.(type) {
	case bool:
		return !value
	case int64:
		return stepped(value)
	case string:
		return string(reversed([]rune(value)))
	case []byte:
		return reversed(value)
	case time.Time:
		return time.UnixMicro(stepped(value.UnixMicro()))
	case []any:
		return reversed(value)
	case map[string]any:
		renamed := map[string]any{}
		for key, item := range value {
			renamed[key+"!"] = item
		}
		return renamed
	}
	return "null"
}

func stepped(n int64) int64 {
	if n > 0 {
		return n - 1
	}
	return n + 1
}

func reversed[T any](items []T) []T {
	slices.Reverse(items)
	return items
}
