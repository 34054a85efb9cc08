// Package gale is for writing Gale's bolts and spouts.
//
// A module is a main package that registers its operators from init. Its main does not run.
//
//	func init() { gale.RegisterBolt("Split", &Split{}) }
//
//	func main() {}
//
//	type Split struct{}
//
//	func (*Split) Process(tuple gale.Tuple, out *gale.Output) error {
//		line, err := tuple.String("line")
//		if err != nil {
//			return err
//		}
//		for word := range strings.FieldsSeq(line) {
//			if err := out.Emit(word); err != nil {
//				return err
//			}
//		}
//		return nil
//	}
//
// # Values
//
// Read as an any, a value is nil, a bool, int64, float64, string, []byte, time.Time (in UTC), []any
// or map[string]any. It can also be read into, and emitted from, a number of any size, a typed
// slice or map, a type that is defined as one of these, or a pointer, which is nil for null. A
// time is kept to the microsecond. All that is read is a copy, and safe to keep.
//
// Package gale/galetest runs operators under `go test`, gale/galehttp makes HTTP requests, and
// gale/galelog writes to Gale's log.
package gale
