package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"gale"
	"gale/galelog"
)

// Obey does what each line says: a word, and perhaps a space and an argument.
//
// It leaves some emits unchecked, since one that is refused must fail the tuple all the same.
type Obey struct {
	context              string
	said, retries, ticks int
	hasFailed            bool
	held                 []gale.Tuple
}

func (o *Obey) Open(context *gale.Context) error {
	var greeting string
	if err := context.OptionIfSet("greeting", &greeting); err != nil {
		return err
	}
	if greeting == "refuse" {
		return errors.New("told not to open")
	}
	o.context = fmt.Sprintf("%s %s %d/%d %d %s", context.Topology(), context.Component(),
		context.Task(), context.Tasks(), context.DirectTasks("picked"), greeting)
	return nil
}

func (o *Obey) Process(tuple gale.Tuple, out *gale.Output) error {
	line, err := tuple.String("line")
	if err != nil {
		return err
	}
	switch order, argument, _ := strings.Cut(line, " "); order {
	case "say":
		o.said++
		out.Emit(argument)
	case "count":
		out.Emit(fmt.Sprint("said ", o.said))
	case "side":
		out.To("side").Emit(argument)
	case "direct":
		task, err := strconv.Atoi(argument)
		return cmp.Or(err, out.To("picked").Direct(task).Emit("context"))
	case "context":
		out.Emit(fmt.Sprintf("%s %s.%s", o.context, tuple.Source(), tuple.Stream()))

	case "throw":
		out.Emit("lost")
		panic("told to throw")
	case "reject":
		out.Emit("lost")
		return gale.Reject("told to reject")
	case "retry":
		if o.retries < 3 {
			o.retries++
			out.Emit("lost")
			return gale.Retry("told to retry")
		}
		out.Emit("retried")
	case "fail-once":
		if !o.hasFailed {
			o.hasFailed = true
			return errors.New("told to fail once")
		}
		out.Emit("passed")

	case "too-many":
		out.Emit("a", "b")
	case "mistyped":
		out.To("typed").Emit("seven")
	case "nowhere":
		out.To("nowhere").Emit("a")
	case "undirected":
		out.To("picked").Emit("a")
	case "no-field":
		_, err := tuple.String("absent")
		return err

	case "hold":
		o.held = append(o.held, out.Hold(tuple))
	case "join":
		out.Anchored(o.held...).Emit(argument)
		o.settle(out.Ack)
	case "fail-held":
		o.settle(func(input gale.Tuple) { out.Fail(input, errors.New("failed late")) })
	case "reject-held":
		o.settle(func(input gale.Tuple) { out.Reject(input, errors.New("rejected late")) })
	case "ack-held-and-reject":
		o.settle(out.Ack)
		return gale.Reject("told to reject")

	case "log":
		galelog.Warnf("%s", argument)
	case "print":
		fmt.Println(argument)
	case "env":
		out.Emit(cmp.Or(os.Getenv(argument), "unset"))
	case "read":
		text, err := os.ReadFile(argument)
		if err != nil {
			return out.Emit("unreadable")
		}
		out.Emit(string(text))
	case "random":
		out.Emit(fmt.Sprint(rand.Uint64()))
	case "clock":
		out.Emit(fmt.Sprint(time.Now().Unix()))
	case "get":
		out.Emit(fetch("GET", argument, nil, 0))
	case "gather":
		out.Emit(gather(argument))
	case "hurry":
		out.Emit(fetch("GET", argument, nil, 200*time.Millisecond))
	case "post":
		out.Emit(fetch("POST", argument, []byte{0, 255, 128}, 0))
	default:
		return gale.Reject("no such order")
	}
	return nil
}

func (o *Obey) Tick(out *gale.Output) error {
	o.ticks++
	out.Emit(fmt.Sprint("tick ", o.ticks))
	if o.ticks == 2 {
		return errors.New("the second tick fails")
	}
	return nil
}

func (o *Obey) Flush(out *gale.Output) error {
	if len(o.held) > 0 {
		out.To("side").Anchored(o.held...).Emit(fmt.Sprint("flushed ", len(o.held)))
		o.settle(out.Ack)
	}
	return nil
}

func (o *Obey) Finish(out *gale.Output) error {
	return out.To("side").Emit("finished")
}

func (o *Obey) settle(each func(gale.Tuple)) {
	for _, input := range o.held {
		each(input)
	}
	o.held = nil
}
