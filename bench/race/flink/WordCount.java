import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The work of topologies/exact-word-count. */
@SuppressWarnings("serial")
final class WordCount {
    private WordCount() {}

    static DataStream<String> of(StreamExecutionEnvironment env, String input, long passes) {
        return env.fromSequence(0, passes * Text.lines(input).length - 1)
                .flatMap(new Split(input))
                .keyBy(word -> word, Types.STRING)
                .process(new Count());
    }

    private static final class Split extends RichFlatMapFunction<Long, String> {
        private final String input;
        private transient String[] lines;

        Split(String input) {
            this.input = input;
        }

        @Override
        public void open(OpenContext context) {
            lines = Text.lines(input);
        }

        @Override
        public void flatMap(Long index, Collector<String> out) {
            Run.count(index);
            Text.eachWord(lines[(int) (index % lines.length)], out::collect);
        }
    }

    private static final class Count extends KeyedProcessFunction<String, String, String> {
        /** The count, and 1 while a timer is set. One state is one lookup, and boxes nothing. */
        private transient ValueState<long[]> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("total", long[].class));
        }

        @Override
        public void processElement(String word, Context context, Collector<String> out) throws Exception {
            long[] total = state.value();
            if (total == null) {
                total = new long[2];
                // At the end of input Flink fires no timer in processing time, but does this one.
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            }
            total[0]++;
            if (total[1] == 0) {
                total[1] = 1;
                long now = context.timerService().currentProcessingTime();
                context.timerService().registerProcessingTimeTimer(now + 1000);
            }
            state.update(total);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            long[] total = state.value();
            if (total[1] == 1) {
                total[1] = 0;
                state.update(total);
                out.collect(Text.total(context.getCurrentKey(), total[0]));
            }
        }
    }
}
