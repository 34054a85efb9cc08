package gale.jvm;

import com.codahale.metrics.Metric;
import com.codahale.metrics.Sampling;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.storm.metric.api.IMetric;
import org.apache.storm.metric.api.IMetricsConsumer;
import org.apache.storm.metrics2.StormMetricRegistry;
import org.apache.storm.task.TopologyContext;

/** Reads the metrics that a task has registered, by either of Storm's two APIs, and sends them to Gale. */
final class TaskMetrics {
    private static final long INTERVAL_MILLIS = 1000;
    /** These bound what each report to Nimbus carries. */
    private static final int MAX_METRICS = 200, MAX_NAME = 200;

    /** The metrics of the older API: by interval in seconds, by task and by name. */
    final Map<Integer, Map<Integer, Map<String, IMetric>>> registered = new HashMap<>();
    private final Connection connection;
    private final Worker worker;
    private final StormMetricRegistry registry;
    private final Map<Integer, Map<String, Double>> lastBuckets = new HashMap<>();
    private Map<String, Double> sent = Map.of();
    private TopologyContext context;
    private long due, seconds;

    TaskMetrics(Connection connection, Worker worker) {
        this.connection = connection;
        this.worker = worker;
        registry = worker.registry;
    }

    void begin(TopologyContext context) {
        this.context = context;
        due = now() + INTERVAL_MILLIS;
    }

    /** The next instance of the task must not find this instance's gauges under its own names. */
    void end() {
        int task = context.getThisTaskId();
        Set<Metric> all = new HashSet<>();
        List.of(registry.getTaskGauges(task), registry.getTaskCounters(task), registry.getTaskMeters(task),
                registry.getTaskHistograms(task), registry.getTaskTimers(task)).forEach(it -> all.addAll(it.values()));
        registry.deregister(all);
    }

    /** Returns how many milliseconds there are until the next report. */
    long reportIfDue() {
        if (due <= now()) {
            due = now() + INTERVAL_MILLIS;
            seconds++;
            Map<String, Double> values = read();
            if (!values.equals(sent)) {
                sent = values;
                send(values);
            }
        }
        return Math.max(1, due - now());
    }

    private Map<String, Double> read() {
        int task = context.getThisTaskId();
        Map<String, Double> values = new TreeMap<>();
        registry.getTaskGauges(task).forEach((name, gauge) -> add(values, name, gauge.getValue()));
        registry.getTaskCounters(task).forEach((name, counter) -> add(values, name, counter.getCount()));
        registry.getTaskMeters(task).forEach((name, meter) ->
                add(values, name, Map.of("count", meter.getCount(), "m1_rate", meter.getOneMinuteRate())));
        registry.getTaskHistograms(task).forEach((name, it) -> add(values, name, summary(it, it.getCount(), 1)));
        registry.getTaskTimers(task).forEach((name, it) -> add(values, name, summary(it, it.getCount(), 1e6)));
        registered.forEach((interval, byTask) -> {
            if (seconds % interval == 0) {
                lastBuckets.put(interval, closeBucket(interval, byTask.getOrDefault(task, Map.of())));
            }
        });
        lastBuckets.values().forEach(values::putAll);
        return values;
    }

    private Map<String, Double> closeBucket(int interval, Map<String, IMetric> metrics) {
        Map<String, Double> values = new HashMap<>();
        List<IMetricsConsumer.DataPoint> points = new ArrayList<>();
        metrics.forEach((name, metric) -> {
            Object value = metric.getValueAndReset();
            if (value != null) {
                points.add(new IMetricsConsumer.DataPoint(name, value));
                add(values, name, value);
            }
        });
        IMetricsConsumer.TaskInfo info = new IMetricsConsumer.TaskInfo("localhost", context.getThisWorkerPort(),
                context.getThisComponentId(), context.getThisTaskId(), System.currentTimeMillis() / 1000, interval);
        worker.consume(info, points);
        return values;
    }

    /** A timer's times are in nanoseconds, and are shown in milliseconds. */
    private static Map<String, Number> summary(Sampling metric, long count, double unit) {
        var snapshot = metric.getSnapshot();
        return Map.of("count", count, "mean", snapshot.getMean() / unit, "p50", snapshot.getMedian() / unit,
                "p99", snapshot.get99thPercentile() / unit, "max", snapshot.getMax() / unit);
    }

    private static void add(Map<String, Double> values, String name, Object value) {
        if (value instanceof Number number && Double.isFinite(number.doubleValue())) {
            values.put(name.substring(0, Math.min(name.length(), MAX_NAME)), number.doubleValue());
        } else if (value instanceof Map<?, ?> parts) {
            parts.forEach((part, it) -> add(values, name + "." + part, it));
        }
    }

    private void send(Map<String, Double> values) {
        synchronized (connection) {
            Bytes record = connection.begin(Connection.METRICS).putInt(Math.min(values.size(), MAX_METRICS));
            values.entrySet().stream().limit(MAX_METRICS)
                    .forEach(it -> record.putText(it.getKey()).putLong(Double.doubleToLongBits(it.getValue())));
            connection.flush();
        }
    }

    private static long now() {
        return System.nanoTime() / 1_000_000;
    }
}
