package gale.jvm;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import org.apache.storm.Constants;
import org.apache.storm.hooks.info.BoltAckInfo;
import org.apache.storm.hooks.info.BoltExecuteInfo;
import org.apache.storm.hooks.info.BoltFailInfo;
import org.apache.storm.spout.ISpout;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.IOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;

/** Runs a bolt, and is the bolt's collector. */
final class BoltTask extends Task implements IOutputCollector {
    /** Names an input to Gale. A copy of a tuple has the same message id. */
    private static final class InputId extends MessageId {
        final long number;
        final BoltTask task;
        /** Whether Gale waits for the input's ack. */
        final boolean isAwaited;

        InputId(long number, BoltTask task, boolean isAwaited) {
            super(Collections.emptyMap());
            this.number = number;
            this.task = task;
            this.isAwaited = isAwaited;
        }
    }

    private record Input(String source, String stream, int fields, ValueReader reader) {}

    private final IBolt bolt;
    private final List<Input> inputs = new ArrayList<>();
    private long current = NO_INPUT;
    /** The error that the bolt has reported for the current input, which explains a {@code fail}. */
    private Throwable reported;

    BoltTask(Opening opening) {
        super(opening);
        if (object instanceof ISpout spout && view.captured.topology().get_spouts().containsKey(component)) {
            bolt = new DrpcBolt(spout);
        } else if (object instanceof IBolt own) {
            bolt = own;
        } else {
            throw new Components.Mistake("`" + object.getClass().getName() + "` is not a bolt");
        }
        Opaque opaque = new Opaque(conf);
        view.edges.stream().filter(edge -> edge.reader().equals(component)).forEach(edge -> inputs.add(new Input(edge.source(),
                edge.stream(), view.fields.get(edge.source()).get(edge.stream()).size(),
                edge.isFromJava() ? new ValueReader(opaque, view.isPortable(edge.source(), edge.stream())) : ValueReader.PLAIN)));
    }

    @Override
    void start() {
        bolt.prepare(ownConf(), context, new OutputCollector(this));
    }

    @Override
    void handle(int kind, ByteBuffer frame) {
        if (kind == Connection.PROCESS) {
            process(frame);
        } else if (kind == Connection.FINISH) {
            tick();
            finish();
        } else if (kind == Connection.TICK) {
            tick();
        }
    }

    private void process(ByteBuffer frame) {
        long next = frame.getLong();
        int sender = frame.getInt();
        boolean isAwaited = frame.get() != 0;
        int[] runs = new int[2 * frame.getInt()];
        for (int at = 0; at < runs.length; at++) {
            runs[at] = frame.getInt();
        }
        for (int at = 0; at < runs.length; at += 2) {
            Input input = inputs.get(runs[at]);
            int task = senderOf(input, sender);
            for (int left = runs[at + 1]; left > 0; left--) {
                current = next++;
                List<Object> values = input.reader().readList(frame);
                values = input.fields() == 0 ? new ArrayList<>() : values;
                InputId id = new InputId(current, this, isAwaited);
                execute(input.reader() == ValueReader.PLAIN
                        ? new ForeignTuple(context, values, input.source(), task, input.stream(), id)
                        : new TupleImpl(context, values, input.source(), task, input.stream(), id));
            }
        }
        current = NO_INPUT;
    }

    /** A retry or a replayed dead letter comes from another task than its source's. */
    private int senderOf(Input input, int sender) {
        List<Integer> tasks = view.componentToTasks.get(input.source());
        Integer task = sender < view.stormIds.size() ? view.stormIds.get(sender) : null;
        return task != null && tasks.contains(task) ? task : tasks.isEmpty() ? (int) Constants.SYSTEM_TASK_ID : tasks.get(0);
    }

    private void tick() {
        if (setup.get("tick_seconds") instanceof Number seconds && !(bolt instanceof DrpcBolt)) {
            execute(new TupleImpl(context, new ArrayList<>(List.of(seconds.intValue())), Constants.SYSTEM_COMPONENT_ID,
                    (int) Constants.SYSTEM_TASK_ID, Constants.SYSTEM_TICK_STREAM_ID));
        }
    }

    private void execute(Tuple tuple) {
        reported = null;
        boolean hasHooks = !context.getHooks().isEmpty();
        long began = hasHooks ? System.currentTimeMillis() : 0;
        bolt.execute(tuple);
        if (hasHooks) {
            new BoltExecuteInfo(tuple, context.getThisTaskId(), System.currentTimeMillis() - began).applyOn(context);
        }
    }

    @Override
    long currentInput() {
        return current;
    }

    @Override
    long work() {
        return Long.MAX_VALUE;
    }

    @Override
    void stop() {
        bolt.cleanup();
    }

    @Override
    public List<Integer> emit(String stream, Collection<Tuple> anchors, List<Object> values) {
        return send(stream, null, anchors, values);
    }

    @Override
    public void emitDirect(int task, String stream, Collection<Tuple> anchors, List<Object> values) {
        send(stream, task, anchors, values);
    }

    private List<Integer> send(String stream, Integer task, Collection<Tuple> anchors, List<Object> values) {
        long[] ids = new long[anchors == null ? 0 : anchors.size()];
        int found = 0;
        for (Tuple anchor : anchors == null ? List.<Tuple>of() : anchors) {
            InputId id = idOf(anchor);
            if (id != null) {
                ids[found++] = id.number;
            }
        }
        int count = found;
        synchronized (connection) {
            return emitter.emit(stream, task, values, record -> {
                record.putInt(count);
                for (int at = 0; at < count; at++) {
                    record.putLong(ids[at]);
                }
            });
        }
    }

    private InputId idOf(Tuple tuple) {
        return tuple != null && tuple.getMessageId() instanceof InputId id && id.task == this ? id : null;
    }

    @Override
    public void ack(Tuple input) {
        InputId id = idOf(input);
        if (id != null && id.isAwaited) {
            synchronized (connection) {
                connection.begin(Connection.ACK).putLong(id.number);
                connection.end();
            }
        }
        if (!context.getHooks().isEmpty()) {
            new BoltAckInfo(input, context.getThisTaskId(), -1L).applyOn(context);
        }
    }

    @Override
    public void fail(Tuple input) {
        InputId id = idOf(input);
        if (id != null) {
            Throwable cause = id.number == current ? reported : null;
            synchronized (connection) {
                connection.begin(Connection.FAIL).putLong(id.number)
                        .putText(cause == null ? "the bolt called `fail`" : describe(cause));
                connection.end();
            }
        }
        new BoltFailInfo(input, context.getThisTaskId(), -1L).applyOn(context);
    }

    @Override
    public void resetTimeout(Tuple input) {
        InputId id = idOf(input);
        if (id != null && id.isAwaited) {
            synchronized (connection) {
                connection.begin(Connection.EXTEND).putLong(id.number);
                connection.flush();
            }
        }
    }

    @Override
    public void flush() {
        connection.flush();
    }

    @Override
    public void reportError(Throwable error) {
        reported = error;
        report(error);
    }

    /** A tuple from outside Java, whose numbers are all Long or Double, whichever class the bolt asks for. */
    private static final class ForeignTuple extends TupleImpl {
        ForeignTuple(org.apache.storm.task.TopologyContext context, List<Object> values, String source, int task, String stream,
                MessageId id) {
            super(context, values, source, task, stream, id);
        }

        @Override
        public Integer getInteger(int at) {
            return getValue(at) instanceof Long number ? Integer.valueOf(Math.toIntExact(number)) : super.getInteger(at);
        }

        @Override
        public Integer getIntegerByField(String field) {
            return getInteger(fieldIndex(field));
        }

        @Override
        public Double getDouble(int at) {
            return getValue(at) instanceof Number number ? Double.valueOf(number.doubleValue()) : super.getDouble(at);
        }

        @Override
        public Double getDoubleByField(String field) {
            return getDouble(fieldIndex(field));
        }

        @Override
        public Float getFloat(int at) {
            return getValue(at) instanceof Number number ? Float.valueOf(number.floatValue()) : super.getFloat(at);
        }

        @Override
        public Float getFloatByField(String field) {
            return getFloat(fieldIndex(field));
        }
    }
}
