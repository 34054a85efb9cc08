import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * Emits the input over and over, tracked. It runs at full speed until the race makes the file
 * `warm`, and then until the pass in which `seconds` are up. With `per_second` it keeps to a
 * schedule in that second part, and times each tree from when its line was due.
 */
final class Lines extends BaseRichSpout {
    private static final long serialVersionUID = 1;
    private static final long BUCKET_NANOS = 10_000;

    /**
     * Tuples from another worker wait in a batch that Storm never flushes, so after the input this
     * pushes the last ones through. Its words end in NUL, and are left out of the output.
     */
    private static final String FILLER = "a\0 b\0 c\0 d\0";
    private static final long FILLER_NANOS = 100_000;
    private static final Long FILLER_ID = -1L;

    private final ArrayDeque<Long> failed = new ArrayDeque<>();
    private final AtomicLong acked = new AtomicLong();
    private transient SpoutOutputCollector out;
    private String folder;
    private String[] lines;
    private long next;
    private long replays;
    private volatile boolean isWarm;
    private long nanos;
    private boolean hasEnded;
    private long fillerDue;

    private double nanosApart;
    /** The first line after the warm-up, and when it was due. */
    private long firstTimed = Long.MAX_VALUE;
    private long timedFrom;
    private int[] buckets;

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        this.out = out;
        folder = (String) conf.get("folder");
        lines = Text.lines((String) conf.get("input"));
        nanos = ((Number) conf.get("seconds")).longValue() * 1_000_000_000L;
        if (conf.get("per_second") instanceof Number rate) {
            nanosApart = 1e9 / rate.doubleValue();
            buckets = new int[(int) (nanos / BUCKET_NANOS)];
        }
        Progress.follow(folder, () -> {
            isWarm = isWarm || Files.exists(Path.of(folder, "warm"));
            return acked.get();
        });
    }

    @Override
    public void nextTuple() {
        if (!failed.isEmpty()) {
            replays++;
            emit(failed.remove());
        } else if (hasEnded || (next % lines.length == 0 && isTimeUp())) {
            end();
        } else if (!isWarm || isDue()) {
            emit(next++);
        }
    }

    static boolean isFiller(String word) {
        return word.endsWith("\0");
    }

    private void emit(Long id) {
        out.emit(new Values(lines[(int) (id % lines.length)]), id);
    }

    private boolean isTimeUp() {
        return next >= firstTimed && System.nanoTime() - timedFrom > nanos;
    }

    private boolean isDue() {
        if (next < firstTimed) {
            // The schedule waits for the warm-up's backlog, which must not be held against Storm.
            if (buckets != null && acked.get() < next) {
                return false;
            }
            firstTimed = next;
            timedFrom = System.nanoTime();
        }
        return buckets == null || System.nanoTime() >= due(next);
    }

    private long due(long id) {
        return timedFrom + (long) ((id - firstTimed) * nanosApart);
    }

    private void end() {
        fillerDue = hasEnded ? fillerDue : System.nanoTime();
        hasEnded = true;
        if (System.nanoTime() >= fillerDue) {
            fillerDue += FILLER_NANOS;
            out.emit(new Values(FILLER), FILLER_ID);
        }
        if (lines != null && acked.get() == next) {
            String format = "{\"passes\": %d, \"replays\": %d, \"p99_ms\": %s}";
            Progress.append(folder, "end", format.formatted(next / lines.length, replays, p99()));
            lines = null;
        }
    }

    private Double p99() {
        if (buckets == null) {
            return null;
        }
        long left = Arrays.stream(buckets).asLongStream().sum() / 100;
        int bucket = buckets.length - 1;
        while (bucket > 0 && (left -= buckets[bucket]) >= 0) {
            bucket--;
        }
        return bucket * BUCKET_NANOS / 1e6;
    }

    @Override
    public void ack(Object id) {
        if (FILLER_ID.equals(id)) {
            return;
        }
        acked.lazySet(acked.get() + 1);
        if (buckets != null && (Long) id >= firstTimed) {
            long late = System.nanoTime() - due((Long) id);
            buckets[(int) Math.min(late / BUCKET_NANOS, buckets.length - 1)]++;
        }
    }

    @Override
    public void fail(Object id) {
        if (!FILLER_ID.equals(id)) {
            failed.add((Long) id);
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("line"));
    }
}
