package gale

import (
	"fmt"
	"runtime"
	"strings"
)

// How many of the innermost frames are looked at, and how many of those are shown.
const (
	framesSearched = 64
	framesShown    = 8
)

// panicked describes a panic, starting with the user's own line. It must be called while the
// panicking frames are still on the stack.
func panicked(value any) *failure {
	frames := callers()
	var text strings.Builder
	fmt.Fprintf(&text, "panicked at %s: %v", ownLine(frames), value)
	if len(frames) > 1 {
		for _, frame := range frames[:min(len(frames), framesShown)] {
			fmt.Fprintf(&text, "\n    %s at %s:%d", frame.Function, frame.File, frame.Line)
		}
	}
	return &failure{text: text.String()}
}

// atCaller adds the user's line to an error of the SDK's.
func atCaller(err error) error {
	return fmt.Errorf("%s: %w", ownLine(callers()), err)
}

// ownLine prefers the user's code to a dependency's, whose folder has a version in its name.
func ownLine(frames []runtime.Frame) string {
	if len(frames) == 0 {
		return "an unknown line"
	}
	own := frames[0]
	for _, frame := range frames {
		if !strings.Contains(frame.File, "@v") {
			own = frame
			break
		}
	}
	return fmt.Sprintf("%s:%d", own.File, own.Line)
}

// callers lists the frames that are neither the standard library's nor the SDK's, innermost first.
func callers() []runtime.Frame {
	addresses := make([]uintptr, framesSearched)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(0, addresses)])
	first, more := frames.Next()
	// It is empty in a build with -trimpath.
	standard, _, _ := strings.Cut(first.File, "runtime/extern.go")
	var kept []runtime.Frame
	for more {
		var frame runtime.Frame
		frame, more = frames.Next()
		isStandard := strings.HasPrefix(frame.Function, "runtime.") ||
			standard != "" && strings.HasPrefix(frame.File, standard)
		isSDK := strings.HasPrefix(frame.Function, "gale.") || strings.HasPrefix(frame.Function, "gale/")
		if !isStandard && !isSDK && strings.HasSuffix(frame.File, ".go") {
			kept = append(kept, frame)
		}
	}
	return kept
}
