// Package galelog writes to Gale's log, with the component and the task. Standard output and
// standard error go there too, at the level of [Infof].
package galelog

import (
	"fmt"

	"gale/internal/host"
)

// Debugf logs a line that is shown only on request. It formats as fmt.Printf does.
func Debugf(format string, args ...any) {
	host.Log(host.Debug, fmt.Sprintf(format, args...))
}

// Infof logs a line.
func Infof(format string, args ...any) {
	host.Log(host.Info, fmt.Sprintf(format, args...))
}

// Warnf logs a warning.
func Warnf(format string, args ...any) {
	host.Log(host.Warn, fmt.Sprintf(format, args...))
}

// Errorf logs an error.
func Errorf(format string, args ...any) {
	host.Log(host.Error, fmt.Sprintf(format, args...))
}
