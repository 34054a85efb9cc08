package gale.jvm;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.DRPCRequest;
import org.apache.storm.spout.ISpout;
import org.apache.storm.spout.ISpoutOutputCollector;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;

/**
 * Runs a spout that is or wraps a {@code DRPCSpout} as a bolt that reads Gale's {@code request} spout.
 * What it emits is anchored to the request, so that a failure downstream reaches the caller.
 */
final class DrpcBolt implements IBolt, ISpoutOutputCollector {
    private static final long serialVersionUID = 1;
    /** The bolt whose spout is asking {@link DrpcService} for a request on this thread. */
    static final ThreadLocal<DrpcBolt> ASKING = new ThreadLocal<>();

    private final transient ISpout spout;
    private final transient List<Object> messageIds = new ArrayList<>();
    private transient OutputCollector collector;
    private transient Tuple request;
    private transient boolean isTaken;

    DrpcBolt(ISpout spout) {
        this.spout = spout;
    }

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
        this.collector = collector;
        ASKING.set(this);
        spout.open(conf, context, new SpoutOutputCollector(this));
        spout.activate();
    }

    @Override
    public void execute(Tuple input) {
        request = input;
        isTaken = false;
        spout.nextTuple();
        messageIds.forEach(spout::ack);
        messageIds.clear();
        collector.ack(input);
    }

    /** Each function's spout is shown every request. An empty id means that there is none for it. */
    DRPCRequest take(String function) {
        boolean isOwn = !isTaken && function.equals(request.getStringByField("function"));
        isTaken |= isOwn;
        return isOwn ? new DRPCRequest(request.getStringByField("args"), request.getStringByField("request"))
                : new DRPCRequest("", "");
    }

    @Override
    public void cleanup() {
        spout.close();
    }

    @Override
    public List<Integer> emit(String stream, List<Object> values, Object messageId) {
        note(messageId);
        return collector.emit(stream, request, values);
    }

    @Override
    public void emitDirect(int task, String stream, List<Object> values, Object messageId) {
        note(messageId);
        collector.emitDirect(task, stream, request, values);
    }

    private void note(Object messageId) {
        if (messageId != null) {
            messageIds.add(messageId);
        }
    }

    @Override
    public long getPendingCount() {
        return 0;
    }

    @Override
    public void flush() {
        collector.flush();
    }

    @Override
    public void reportError(Throwable error) {
        collector.reportError(error);
    }
}
