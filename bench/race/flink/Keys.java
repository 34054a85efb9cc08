import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** The work of bench/topologies/keys.yaml, on the same keys. */
@SuppressWarnings("serial")
final class Keys {
    private Keys() {}

    static DataStream<String> of(StreamExecutionEnvironment env, long keys, long tuples, long zipfFrom) {
        return env.fromSequence(0, tuples - 1).setParallelism(1)
                .map(n -> key(n, keys, zipfFrom), Types.LONG).setParallelism(1)
                .keyBy(key -> key, Types.LONG)
                .flatMap(new Count());
    }

    private static long key(long n, long keys, long zipfFrom) {
        double share = (n * 0x9e3779b97f4a7c15L >>> 1) / (double) Long.MAX_VALUE;
        long rank = n < zipfFrom ? n : (long) Math.pow(keys, share);
        return rank % keys * 2_654_435_761L % keys;
    }

    private static final class Count extends RichFlatMapFunction<Long, String> {
        private transient ValueState<Long> count;
        private long tuples;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public void flatMap(Long key, Collector<String> out) throws Exception {
            Long before = count.value();
            count.update(before == null ? 1 : before + 1);
            Run.count(++tuples);
            if (tuples % 1000 == 0) {
                out.collect("0.0");
            }
        }
    }
}
