import java.util.ArrayDeque;
import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/** Tracked numbers at a steady pace, without end. Two tasks share `per_second`. */
final class Numbers extends BaseRichSpout {
    private static final long serialVersionUID = 1;

    private final ArrayDeque<Object> failed = new ArrayDeque<>();
    private transient SpoutOutputCollector out;
    private long nanosApart;
    private long due;
    private long next;

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        this.out = out;
        nanosApart = 2_000_000_000L / ((Number) conf.get("per_second")).longValue();
        next = context.getThisTaskIndex();
    }

    @Override
    public void activate() {
        due = System.nanoTime();
    }

    @Override
    public void nextTuple() {
        if (!failed.isEmpty()) {
            Object number = failed.remove();
            out.emit(new Values(number), number);
        } else if (System.nanoTime() >= due) {
            out.emit(new Values(next), next);
            next += 2;
            due += nanosApart;
        }
    }

    @Override
    public void fail(Object number) {
        failed.add(number);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("line"));
    }
}
