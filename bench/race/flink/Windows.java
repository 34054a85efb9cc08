import java.time.Duration;
import java.time.Instant;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The work of topologies/sensors, on the same made-up readings. */
@SuppressWarnings("serial")
final class Windows {
    private static final long SECOND = 1_000_000;
    private static final long PERIOD = 5 * SECOND;
    private static final long PAST = 1_714_564_800 * SECOND;

    private Windows() {}

    static DataStream<String> of(StreamExecutionEnvironment env, int sensors, long minutes) {
        // One source task, as in Gale. Two would read different hours, and keep every window open.
        return env.fromSequence(0, sensors * minutes * 60 * SECOND / PERIOD - 1).setParallelism(1)
                .map(index -> reading(index, sensors), Types.TUPLE(Types.STRING, Types.LONG, Types.DOUBLE))
                .setParallelism(1)
                .assignTimestampsAndWatermarks(WatermarkStrategy
                        .<Tuple3<String, Long, Double>>forBoundedOutOfOrderness(Duration.ofMinutes(3))
                        .withTimestampAssigner((reading, time) -> reading.f1))
                .keyBy(reading -> reading.f0, Types.STRING)
                .window(SlidingEventTimeWindows.of(Duration.ofMinutes(10), Duration.ofMinutes(1)))
                .aggregate(new Sum(), new Row());
    }

    private static Tuple3<String, Long, Double> reading(long index, int sensors) {
        Run.count(index);
        long sensor = index % sensors;
        long arrival = PAST + index / sensors * PERIOD + sensor * PERIOD / sensors;
        long dice = mix(mix(index + 1)) >>> 1;
        long delay = dice / 1000 % (dice % 1000 == 0 ? 180 * SECOND : 4 * SECOND);
        return Tuple3.of("s" + sensor, (arrival - delay) / 1000, (150 + sensor % 100 + dice % 21) / 10.0);
    }

    private static long mix(long bits) {
        return (bits ^ (bits >>> 31)) * 0x9e3779b97f4a7c15L;
    }

    /** A count and a sum, which are changed in place. */
    private static final class Sum implements AggregateFunction<Tuple3<String, Long, Double>, double[], double[]> {
        @Override
        public double[] createAccumulator() {
            return new double[2];
        }

        @Override
        public double[] add(Tuple3<String, Long, Double> reading, double[] total) {
            total[0]++;
            total[1] += reading.f2;
            return total;
        }

        @Override
        public double[] getResult(double[] total) {
            return total;
        }

        @Override
        public double[] merge(double[] one, double[] other) {
            return new double[] {one[0] + other[0], one[1] + other[1]};
        }
    }

    private static final class Row extends ProcessWindowFunction<double[], String, String, TimeWindow> {
        @Override
        public void process(String sensor, Context context, Iterable<double[]> totals, Collector<String> out) {
            double[] total = totals.iterator().next();
            out.collect(sensor + "," + Instant.ofEpochMilli(context.window().getStart())
                    + "," + Instant.ofEpochMilli(context.window().getEnd())
                    + "," + (long) total[0] + "," + total[1] / total[0]);
        }
    }
}
