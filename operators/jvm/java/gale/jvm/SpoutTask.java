package gale.jvm;

import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.hooks.info.SpoutAckInfo;
import org.apache.storm.hooks.info.SpoutFailInfo;
import org.apache.storm.spout.ISpout;
import org.apache.storm.spout.ISpoutOutputCollector;
import org.apache.storm.spout.SpoutOutputCollector;

/** Runs a spout for as long as Gale gives it credit, and is the spout's collector. */
final class SpoutTask extends Task implements ISpoutOutputCollector {
    /** How long {@code nextTuple} is called before the acks that have come are looked at. */
    private static final long TURN_NANOS = 1_000_000;
    /** Storm's default wait strategy sleeps for this long. */
    private static final long IDLE_MILLIS = 1;

    /** One emit with a message id, which is one tree in Gale for each task that Java chose. */
    private static final class Pending {
        final Object messageId;
        int trees;
        boolean hasFailed;

        Pending(Object messageId) {
            this.messageId = messageId;
        }
    }

    private final ISpout spout;
    private final int maxPending;
    /** The connection's monitor guards the next four, since a spout may emit from other threads. */
    private final Map<Long, Pending> trees = new HashMap<>();
    private volatile int pending;
    private volatile long emitted;
    private long nextTag;
    /** The count of records that may have been emitted. */
    private long credit;
    private boolean isActive;

    SpoutTask(Opening opening) {
        super(opening);
        if (!(object instanceof ISpout own)) {
            throw new Components.Mistake("`" + object.getClass().getName() + "` is not a spout");
        }
        spout = own;
        int limit = conf.get(Config.TOPOLOGY_MAX_SPOUT_PENDING) instanceof Number number ? number.intValue() : 0;
        maxPending = limit > 0 ? limit : Integer.MAX_VALUE;
    }

    @Override
    void start() {
        spout.open(ownConf(), context, new SpoutOutputCollector(this));
    }

    @Override
    void handle(int kind, ByteBuffer frame) {
        if (kind == Connection.CREDIT) {
            credit = frame.getLong();
            if (!isActive) {
                isActive = true;
                spout.activate();
            }
        } else if (kind == Connection.SETTLED) {
            for (int acked = frame.getInt(); frame.hasRemaining(); acked--) {
                settle(frame.getLong(), acked > 0);
            }
        } else if (kind == Connection.DEACTIVATE && isActive) {
            isActive = false;
            spout.deactivate();
        }
    }

    private void settle(long tag, boolean isAcked) {
        Pending emit;
        synchronized (connection) {
            emit = trees.remove(tag);
            if (emit == null || emit.hasFailed || (isAcked && --emit.trees > 0)) {
                return;
            }
            emit.hasFailed = !isAcked;
            pending--;
        }
        if (isAcked) {
            spout.ack(emit.messageId);
            if (!context.getHooks().isEmpty()) {
                new SpoutAckInfo(emit.messageId, context.getThisTaskId(), -1L).applyOn(context);
            }
        } else {
            spout.fail(emit.messageId);
            new SpoutFailInfo(emit.messageId, context.getThisTaskId(), -1L).applyOn(context);
        }
    }

    @Override
    long work() {
        long began = System.nanoTime();
        for (long before = -1; mayEmit() && emitted > before; ) {
            before = emitted;
            spout.nextTuple();
            if (emitted > before && System.nanoTime() - began > TURN_NANOS) {
                connection.flush();
                return 0;
            }
        }
        connection.flush();
        return mayEmit() ? IDLE_MILLIS : Long.MAX_VALUE;
    }

    private boolean mayEmit() {
        return isActive && emitted < credit && pending < maxPending;
    }

    @Override
    void stop() {
        spout.close();
    }

    @Override
    public List<Integer> emit(String stream, List<Object> values, Object messageId) {
        return send(stream, null, values, messageId);
    }

    @Override
    public void emitDirect(int task, String stream, List<Object> values, Object messageId) {
        send(stream, task, values, messageId);
    }

    private List<Integer> send(String stream, Integer task, List<Object> values, Object messageId) {
        Pending emit = messageId == null ? null : new Pending(messageId);
        synchronized (connection) {
            return emitter.emit(stream, task, values, record -> {
                emitted++;
                record.putInt(emit == null ? 0 : 1);
                if (emit != null) {
                    pending += emit.trees++ == 0 ? 1 : 0;
                    trees.put(nextTag, emit);
                    record.putLong(nextTag++);
                }
            });
        }
    }

    @Override
    public long getPendingCount() {
        return pending;
    }

    @Override
    public void flush() {
        connection.flush();
    }

    @Override
    public void reportError(Throwable error) {
        report(error);
    }
}
