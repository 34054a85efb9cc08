package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"gale"
)

type Keep struct {
	context *gale.Context
	spent   map[string]bool
	read    []any
}

func (k *Keep) Open(context *gale.Context) error {
	k.context, k.spent = context, map[string]bool{}
	return nil
}

func (k *Keep) Process(tuple gale.Tuple, out *gale.Output) error {
	var key any
	var steps [][]any
	if err := errors.Join(tuple.Get("key", &key), tuple.Get("steps", &steps)); err != nil {
		return err
	}
	k.read = []any{}
	for _, step := range steps {
		if step[0] == "hold" {
			out.Hold(tuple)
		} else if err := k.step(append(step, nil, nil, nil)); err != nil {
			return err
		}
	}
	return out.Emit(key, k.read)
}

func (k *Keep) Timer(timer gale.Tuple, out *gale.Output) error {
	var key any
	var due time.Time
	var isEventTime bool
	seen, _, err := gale.ValueOf[any](k.context.State(), "a").Get()
	err = errors.Join(err, timer.Scan(&key, &due, &isEventTime))
	sort := "timer"
	if isEventTime {
		sort = "event-timer"
	}
	return errors.Join(err, out.Emit(key, []any{sort, due.UnixMicro(), seen}))
}

func (k *Keep) step(step []any) error {
	name, _ := step[1].(string)
	micros, _ := step[1].(int64)
	entry, _ := step[2].(string)
	count, _ := step[2].(int64)
	state := k.context.State()
	if strings.HasPrefix(name, "shared") {
		state = k.context.Shared()
	}
	value, list, entries := gale.ValueOf[any](state, name), gale.ListOf[any](state, name), gale.MapOf[any](state, name)
	if text, expires := strings.CutPrefix(name, "for "); expires {
		millis, _ := strconv.Atoi(text)
		after := time.Duration(millis) * time.Millisecond
		value, list, entries = value.Expiring(after), list.Expiring(after), entries.Expiring(after)
	}
	switch step[0] {
	case "get":
		found, _, err := value.Get()
		return k.note(found, err)
	case "items":
		return k.note(list.Items())
	case "length":
		return k.note(list.Len())
	case "entry":
		found, _, err := entries.Get(entry)
		return k.note(found, err)
	case "entries":
		return k.note(entries.Entries())
	case "size":
		return k.note(entries.Len())
	case "key":
		return k.note(state.Key())
	case "set":
		return value.Set(step[2])
	case "unset":
		return value.Clear()
	case "append":
		return list.Append(step[2])
	case "drop":
		return list.DropFirst(int(count))
	case "empty":
		return list.Clear()
	case "put":
		return entries.Put(entry, step[3])
	case "remove":
		return entries.Remove(entry)
	case "wipe":
		return entries.Clear()
	case "timer":
		return state.SetTimer(time.UnixMicro(micros))
	case "cancel":
		return state.CancelTimer(time.UnixMicro(micros))
	case "event-timer":
		return state.SetEventTimer(time.UnixMicro(micros))
	case "event-cancel":
		return state.CancelEventTimer(time.UnixMicro(micros))
	case "reject":
		return gale.Reject("told to reject")
	case "fail":
		return errors.New("told to fail")
	}
	if k.spent[name] {
		return nil
	}
	k.spent[name] = true
	if step[0] == "retry-once" {
		return gale.Retry("%s", name)
	}
	return errors.New(name)
}

func (k *Keep) note(found any, err error) error {
	k.read = append(k.read, found)
	return err
}
