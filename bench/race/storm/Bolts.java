import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.TupleUtils;

/** Each does what the bolt of that name does in Gale's job. */
@SuppressWarnings("serial")
final class Bolts {
    private Bolts() {}

    abstract static class Emitting extends BaseBasicBolt {
        private final String[] fields;

        Emitting(String... fields) {
            this.fields = fields;
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields(fields));
        }
    }

    static final class Split extends Emitting {
        Split() {
            super("word");
        }

        @Override
        public void execute(Tuple tuple, BasicOutputCollector out) {
            Text.eachWord(tuple.getString(0), word -> out.emit(new Values(word)));
        }
    }

    static final class PythonSplit extends ShellBolt implements IRichBolt {
        PythonSplit(String script) {
            super("python3", script);
            changeChildCWD(false);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }

    static final class Pass extends Emitting {
        Pass() {
            super("line");
        }

        @Override
        public void execute(Tuple tuple, BasicOutputCollector out) {
            out.emit(tuple.getValues());
        }
    }

    abstract static class Ticking extends Emitting {
        Ticking(String... fields) {
            super(fields);
        }

        abstract void process(Tuple tuple);

        abstract void tick(BasicOutputCollector out);

        @Override
        public void execute(Tuple tuple, BasicOutputCollector out) {
            if (TupleUtils.isTick(tuple)) {
                tick(out);
            } else {
                process(tuple);
            }
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
        }
    }

    static final class Count extends Ticking {
        private static final class Total {
            long count;
            boolean hasChanged;
        }

        private final Map<String, Total> words = new HashMap<>();

        Count() {
            super("word", "count");
        }

        @Override
        void process(Tuple tuple) {
            Total total = words.computeIfAbsent(tuple.getString(0), word -> new Total());
            total.count++;
            total.hasChanged = true;
        }

        @Override
        void tick(BasicOutputCollector out) {
            words.forEach((word, total) -> {
                if (total.hasChanged) {
                    out.emit(new Values(word, total.count));
                    total.hasChanged = false;
                }
            });
            // They push the totals through to another worker, as the spout's filler does its lines.
            for (int filler = 0; filler < 1000; filler++) {
                out.emit(new Values("\0", 0L));
            }
        }
    }

    static final class CountEndings extends Ticking {
        private final long[] counts = new long[128];

        CountEndings() {
            super("word", "count");
        }

        @Override
        void process(Tuple tuple) {
            String line = tuple.getString(0);
            counts[line.charAt(line.length() - 1)]++;
        }

        @Override
        void tick(BasicOutputCollector out) {
            for (char last = 0; last < counts.length; last++) {
                if (counts[last] > 0) {
                    out.emit(new Values(String.valueOf(last), counts[last]));
                }
            }
        }
    }

    /** It writes on ticks, and so acks what it has not yet written, which is to Storm's benefit. */
    static final class Save extends Ticking {
        private final StringBuilder text = new StringBuilder();
        private String folder;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context) {
            folder = (String) conf.get("folder");
        }

        @Override
        void process(Tuple tuple) {
            String word = tuple.getString(0);
            if (!Lines.isFiller(word)) {
                text.append(text.isEmpty() ? "" : "\n").append(Text.total(word, tuple.getLong(1)));
            }
        }

        @Override
        void tick(BasicOutputCollector out) {
            if (!text.isEmpty()) {
                Progress.append(folder, "output", text.toString());
                text.setLength(0);
            }
        }
    }

    /** It writes at once, so that a gap in its file is a gap in its input. */
    static final class SaveNumbers extends Emitting {
        private transient FileOutputStream file;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context) {
            String folder = (String) conf.get("folder");
            int task = context.getThisTaskIndex();
            try {
                file = new FileOutputStream(folder + "/out-" + task + ".jsonl", true);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            Progress.append(folder, "pids-" + task, String.valueOf(ProcessHandle.current().pid()));
        }

        @Override
        public void execute(Tuple tuple, BasicOutputCollector out) {
            try {
                file.write(("{\"n\":" + tuple.getLong(0) + "}\n").getBytes(StandardCharsets.UTF_8));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
