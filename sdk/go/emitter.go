package gale

import (
	"errors"
	"fmt"
	"slices"

	"gale/internal/abi"
	"gale/internal/pack"
)

// Emitter describes an emit. Start one from [Output]; nothing is sent until its Emit or Forward.
type Emitter struct {
	out             *Output
	stream          string
	anchors         []Tuple
	task            int
	id              int64
	isDirect, hasID bool
}

// Direct is as [Output.Direct].
func (e Emitter) Direct(task int) Emitter {
	e.task, e.isDirect = task, true
	return e
}

// Anchored is as [Output.Anchored].
func (e Emitter) Anchored(inputs ...Tuple) Emitter {
	if len(e.anchors) > 0 {
		inputs = slices.Concat(e.anchors, inputs)
	}
	e.anchors = inputs
	return e
}

// WithID is as [Output.WithID].
func (e Emitter) WithID(id int64) Emitter {
	e.id, e.hasID = id, true
	return e
}

// Emit is as [Output.Emit].
func (e Emitter) Emit(values ...any) error {
	stream, err := e.check(len(values))
	if err != nil {
		return err
	}
	rows, culprit, err := pack.AppendRow(e.out.rows, values)
	if err != nil {
		return e.refuseField(stream, culprit, err)
	}
	return e.send(stream, rows)
}

// Forward is as [Output.Forward].
func (e Emitter) Forward(tuple Tuple) error {
	stream, err := e.check(len(tuple.input.Fields))
	if err != nil {
		return err
	}
	if tuple.isStale() {
		return e.refuse(stream, errStale)
	}
	return e.send(stream, append(e.out.rows, tuple.row...))
}

// check does all the checking that needs no values, and gives the stream's index.
func (e *Emitter) check(values int) (int, error) {
	e.out.mustBeRunning()
	for index := range e.out.streams {
		stream := &e.out.streams[index]
		if stream.Name != e.stream {
			continue
		}
		err := stream.CheckTarget(e.task, e.isDirect)
		switch {
		case values != len(stream.Fields) && len(stream.Fields) == 0:
			err = errors.New("it has no fields; list them under `emits` in the topology")
		case values != len(stream.Fields):
			err = fmt.Errorf("%d values, but the stream's fields are %s", values, listed(stream.Fields))
		case e.hasID && !e.out.isSpout:
			err = errors.New("only a spout's tuples have ids")
		}
		if err != nil {
			return 0, e.refuse(index, err)
		}
		return index, nil
	}
	// Joining copies the name, which keeps the emitter and its anchors off the heap.
	return 0, e.out.refuse(errors.New("there is no stream `" + e.stream + "`: declare it under `streams`"))
}

// send takes the reply's rows with one more at their end, if that is of the stream's types.
func (e *Emitter) send(stream int, rows []byte) error {
	out, row := e.out, pack.Reader(rows[len(e.out.rows):])
	row.Len()
	fields := out.streams[stream].Fields
	for i := range fields {
		if i > 0 {
			row.Skip()
		}
		holds := fields[i].Holds
		if holds == pack.Any {
			continue
		}
		if found := row.Kind(); !holds.Admits(found) {
			return e.refuseField(stream, i, pack.Mismatch(holds, found))
		} else if found == pack.Decimal {
			if err := row.CheckDecimal(holds); err != nil {
				return e.refuseField(stream, i, err)
			}
		}
	}
	out.rows = rows
	if stream == 0 && !e.isDirect && !e.hasID && len(e.anchors) == 0 {
		out.plainRows++
	} else {
		e.act(stream)
	}
	return nil
}

func (e *Emitter) act(stream int) {
	out, code, elements := e.out, byte(abi.Emit), byte(3)
	if e.hasID {
		code = abi.EmitWithID
	}
	if e.isDirect {
		elements++
	}
	out.begin(code, elements)
	actions := append(pack.AppendInt(out.actions, int64(stream)), 1)
	switch {
	case e.hasID:
		actions = pack.AppendInt(actions, e.id)
	case len(e.anchors) == 0:
		actions = appendAnchors(actions, out.inputs)
	default:
		actions = e.appendNamedAnchors(actions)
	}
	if e.isDirect {
		actions = pack.AppendInt(actions, int64(e.task))
	}
	out.actions = actions
}

func (e *Emitter) appendNamedAnchors(b []byte) []byte {
	implied := e.out.inputs
	if e.out.isBatch {
		implied = nil
	}
	b = pack.AppendList(b, len(e.anchors)+len(implied))
	for i := range e.anchors {
		b = pack.AppendInt(b, e.anchors[i].id)
	}
	for _, id := range implied {
		b = pack.AppendInt(b, id)
	}
	return b
}

func (e *Emitter) refuseField(stream, field int, cause error) error {
	return e.refuse(stream, fmt.Errorf("field `%s`: %w", e.out.streams[stream].Fields[field].Name, cause))
}

func (e *Emitter) refuse(stream int, cause error) error {
	return e.out.refuse(fmt.Errorf("cannot emit on stream `%s`: %w", e.out.streams[stream].Name, cause))
}

func (o *Output) refuse(cause error) error {
	err := atCaller(cause)
	if o.refusal == nil {
		o.refusal = err
	}
	return err
}
