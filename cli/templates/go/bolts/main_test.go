package main

import (
	"testing"

	"gale/galetest"
)

func TestALineIsSplitIntoWords(t *testing.T) {
	split := galetest.New(t).Input("line").Emits("word").Bolt(&Split{})
	split.Process("to be").ExpectRows([]any{"to"}, []any{"be"})
}

func TestATickEmitsWhatChanged(t *testing.T) {
	count := galetest.New(t).Input("word").Emits("word", "count").Bolt(&Count{})
	count.Process("be")
	count.Process("be")
	count.Tick().ExpectRows([]any{"be", 2})
	count.Tick().ExpectRows()
}
