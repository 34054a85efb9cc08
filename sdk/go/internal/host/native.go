//go:build !wasip1

package host

import (
	"fmt"
	"os"
)

// Log stands in for Gale's log under `go test`.
func Log(level Level, message string) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", [...]string{"debug", "info", "warning", "error"}[level], message)
}
