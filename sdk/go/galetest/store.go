package galetest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// store keeps a tested bolt's state in memory, and answers it as Gale would.
type store struct {
	isStateful, isOpen bool
	cells              map[address]cell
	// The microseconds that each has left.
	timers map[timer]int64
	// Of the input being processed. It is encoded, and empty if there is none.
	key       string
	isSharing bool
}

type address struct {
	// Empty for shared state.
	key string
	// The code of the first request of a value, a list or a map.
	sort int64
	name string
}

// cell is never changed in place, so that a shallow copy of the store can undo a call.
type cell struct {
	items []any
	// A value is the entry with no name.
	entries map[string]any
	// Microseconds, or nil.
	left any
}

type timer struct {
	key         string
	due         int64
	isEventTime bool
}

func (t timer) row() []any {
	return append(listIn(t.key), time.UnixMicro(t.due), t.isEventTime)
}

func byTime(a, b timer) int {
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.key, b.key))
}

// begin gives the slots and the values for one input, and a way to undo all that it then does.
func (s *store) begin(key string, isSharing bool) (lists []any, undo func()) {
	s.key, s.isSharing = key, isSharing
	slot, values := 0, []any{}
	if key == "" {
		slot = -1
	}
	for at, it := range s.cells {
		if at.key == key && at.sort == abi.Get {
			values = append(values, at.name, it.entries[""])
		}
	}
	cells, timers := maps.Clone(s.cells), maps.Clone(s.timers)
	return []any{[]any{slot}, []any{values}}, func() { s.cells, s.timers = cells, timers }
}

func (s *store) write(values []any) {
	for written := range slices.Chunk(values, 4) {
		s.use(abi.Set, s.key, written[1].(string), written[2:])
	}
}

// elapse gives the row of each timer that has come due.
func (s *store) elapse(micros int64) (rows [][]any) {
	for at, it := range s.cells {
		if left, expires := it.left.(int64); expires && left <= micros {
			delete(s.cells, at)
		} else if expires {
			s.cells[at] = cell{it.items, it.entries, left - micros}
		}
	}
	for _, it := range slices.SortedFunc(maps.Keys(s.timers), byTime) {
		if s.timers[it] -= micros; s.timers[it] <= 0 && !it.isEventTime {
			delete(s.timers, it)
			rows = append(rows, it.row())
		}
	}
	return rows
}

// takeEventTimer gives the row of the first timer in event time that is due, or nil.
func (s *store) takeEventTimer(watermark int64) []any {
	for _, it := range slices.SortedFunc(maps.Keys(s.timers), byTime) {
		if it.isEventTime && it.due <= watermark {
			delete(s.timers, it)
			return it.row()
		}
	}
	return nil
}

func (s *store) answer(request []byte) []byte {
	parts := listIn(string(request))
	code, isShared := parts[0].(int64), parts[2].(bool)
	answer := []any{0, nil}
	switch refusal := s.refusal(code, isShared); {
	case refusal != "":
		answer = []any{1, refusal}
	case isShared:
		answer[1] = s.use(code, "", parts[3].(string), parts[4:])
	case code >= abi.Get:
		answer[1] = s.use(code, s.key, parts[3].(string), parts[4:])
	case code == abi.Key:
		answer[1] = listIn(s.key)
	default:
		it := timer{s.key, parts[3].(time.Time).UnixMicro(), len(parts) > 4}
		if _, isSet := s.timers[it]; code == abi.CancelTimer {
			delete(s.timers, it)
		} else if !isSet {
			s.timers[it] = it.due - time.Now().UnixMicro()
		}
	}
	// It was all decoded from a request, so it can be encoded.
	encoded, _, _ := pack.AppendRow(nil, answer)
	return encoded
}

func (s *store) refusal(code int64, isShared bool) string {
	reads := []int64{abi.Get, abi.ListLength, abi.ListRead, abi.MapLength, abi.MapRead, abi.MapGet}
	switch {
	case !s.isStateful:
		return "this bolt has no state: call the harness's By or All"
	case !s.isOpen:
		return "state cannot be read or changed in Open"
	case !isShared && s.key == "":
		return "keyed state needs a key: use it in Process or Timer"
	case isShared && code < abi.Get:
		return "shared state has no key and no timers"
	case isShared && !s.isSharing && !slices.Contains(reads, code):
		return "shared state can change only in Process, for the input with `all` grouping"
	}
	return ""
}

func (s *store) use(code int64, key, name string, arguments []any) any {
	at := address{key, abi.MapLength, name}
	if code < abi.ListLength {
		at.sort, arguments = abi.Get, append([]any{""}, arguments...)
	} else if code < abi.MapLength {
		at.sort = abi.ListLength
	}
	it := cell{s.cells[at].items, map[string]any{}, s.cells[at].left}
	maps.Copy(it.entries, s.cells[at].entries)
	from := func(length int) int { return min(max(int(arguments[0].(int64)), 0), length) }
	switch code {
	case abi.Get, abi.MapGet:
		return it.entries[arguments[0].(string)]
	case abi.ListLength, abi.MapLength:
		return len(it.items) + len(it.entries)
	case abi.ListRead:
		return append([]any{}, it.items[from(len(it.items)):]...)
	case abi.MapRead:
		page := []any{}
		for _, entry := range slices.Sorted(maps.Keys(it.entries))[from(len(it.entries)):] {
			page = append(page, entry, it.entries[entry])
		}
		return page
	case abi.Set, abi.MapPut:
		if arguments[1] == nil {
			delete(it.entries, arguments[0].(string))
		} else {
			it.entries[arguments[0].(string)], it.left = arguments[1], arguments[2]
		}
	case abi.ListAppend:
		it.items, it.left = append(slices.Clip(it.items), arguments[0]), arguments[1]
	case abi.ListDropFirst:
		it.items = it.items[from(len(it.items)):]
	default:
		it = cell{}
	}
	if s.cells[at] = it; len(it.items)+len(it.entries) == 0 {
		delete(s.cells, at)
	}
	return nil
}

func listIn(encoded string) []any {
	reader := pack.Reader(encoded)
	return reader.List()
}
