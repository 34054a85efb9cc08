import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;

/**
 * Runs one job to its end, on a JobManager and a TaskManager in this JVM. Each argument is
 * KEY=VALUE: one of Flink's settings, or one of the job's.
 */
public final class Run {
    private static final AtomicLong READ = new AtomicLong();

    private Run() {}

    public static void main(String[] args) throws Exception {
        Configuration conf = new Configuration();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            conf.setString(pair[0], pair[1]);
        }
        String folder = conf.getString("folder", null);
        conf.setString("execution.checkpointing.interval", "1s");
        conf.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
        conf.setString("execution.checkpointing.dir", "file://" + folder + "/checkpoints");
        conf.setString("restart-strategy.type", "none");
        // A type that fell back to Kryo would be slow, so it is an error.
        conf.setString("pipeline.generic-types", "false");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(conf);
        env.setParallelism(Integer.parseInt(conf.getString("tasks", null)));

        long passes = Long.parseLong(conf.getString("passes", null));
        DataStream<String> output = switch (conf.getString("job", null)) {
            case "windows" -> Windows.of(env, Integer.parseInt(conf.getString("sensors", null)), passes);
            case "keys" -> Keys.of(env, Long.parseLong(conf.getString("keys", null)), passes,
                    Long.parseLong(conf.getString("zipf_from", null)));
            default -> WordCount.of(env, conf.getString("input", null), passes);
        };
        output.sinkTo(FileSink.forRowFormat(new Path(folder, "output"), new SimpleStringEncoder<String>())
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .withRollingPolicy(OnCheckpointRollingPolicy.build())
                .build());
        Progress.follow(folder, READ::get);
        env.execute();
    }

    /** Counts input records, a hundred at a time, so that counting costs nothing. */
    static void count(long index) {
        if (index % 100 == 0) {
            READ.addAndGet(100);
        }
    }
}
