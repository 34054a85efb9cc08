package gale.jvm;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.storm.Config;
import org.apache.storm.hooks.IWorkerHook;
import org.apache.storm.metric.api.IMetricsConsumer;
import org.apache.storm.metric.filter.FilterByMetricName;
import org.apache.storm.metrics2.StormMetricRegistry;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.task.WorkerTopologyContext;
import org.apache.storm.task.WorkerUserContext;
import org.apache.storm.utils.ReflectionUtils;
import org.apache.storm.utils.Utils;

/** What the tasks in one JVM share. */
final class Worker {
    /** The first port of a Storm supervisor. Metrics need one in their names, but nothing listens on it. */
    private static final int PORT = 6700;
    private static final long HANDOVER_MILLIS = 5000;

    final Captured captured;
    private final Path code, pids;
    final StormMetricRegistry registry = new StormMetricRegistry();
    private final Map<String, Object> defaults = Utils.readDefaultConfig();
    /** The latest instance of each task, by the task's name. */
    private final Map<String, Task> tasks = new ConcurrentHashMap<>();
    private final Map<String, Object> defaultResources = new HashMap<>(), userResources = new ConcurrentHashMap<>();
    private final List<IWorkerHook> hooks = new ArrayList<>();
    private final Map<IMetricsConsumer, Predicate<IMetricsConsumer.DataPoint>> consumers = new LinkedHashMap<>();

    /** {@code root} is the folder that has the topology's archive. */
    Worker(Path root) throws IOException {
        Path file = root.resolve("captured");
        captured = Files.exists(file) ? Captured.read(file) : Captured.empty();
        code = Files.createDirectories(root.resolve("resources"));
        pids = root.resolveSibling("pids");
        try (Stream<Path> jars = Files.list(root.resolve("app"))) {
            // As on the class path, the first jar that has a file wins.
            for (Path jar : jars.sorted(Collections.reverseOrder()).toList()) {
                extractResources(jar);
            }
        }
    }

    /** As in Storm, the commands of a {@code ShellBolt} run in a copy of the jar's {@code resources}. */
    private void extractResources(Path jar) throws IOException {
        try (ZipFile zip = new ZipFile(jar.toFile())) {
            for (ZipEntry entry : Collections.list(zip.entries())) {
                Path path = code.resolveSibling(entry.getName()).normalize();
                if (path.startsWith(code) && !path.equals(code) && !entry.isDirectory()) {
                    Files.createDirectories(path.getParent());
                    try (InputStream contents = zip.getInputStream(entry)) {
                        Files.copy(contents, path, StandardCopyOption.REPLACE_EXISTING);
                    }
                    path.toFile().setExecutable(true);
                }
            }
        }
    }

    /** A component's configuration: Storm's defaults, its own, and what the topology file says. */
    Map<String, Object> conf(Map<String, Object> own, Map<String, Object> setup) {
        Map<String, Object> conf = new HashMap<>(defaults);
        conf.putAll(Json.map(setup.get("conf")));
        if (!captured.components().isEmpty()) {
            // Gale's limit is not the program's, and Trident would take it for its number of batches.
            conf.remove(Config.TOPOLOGY_MAX_SPOUT_PENDING);
        }
        conf.putAll(own == null ? Map.of() : own);
        conf.putAll(Json.map(setup.get("with")));
        // Every JVM must number Kryo's classes alike.
        for (String key : List.of(Config.TOPOLOGY_KRYO_REGISTER, Config.TOPOLOGY_KRYO_DECORATORS)) {
            if (captured.conf().containsKey(key)) {
                conf.put(key, captured.conf().get(key));
            }
        }
        // In any other mode, Storm's classes would end the JVM on an error, and call DRPC servers.
        conf.put(Config.STORM_CLUSTER_MODE, "local");
        // As in Storm, whose configuration travels as JSON, a small number is an Integer.
        return Json.parse(Json.write(conf));
    }

    /** Waits until the earlier instance of a task has closed, so that its files and ports are free. */
    void takeOver(String name, Task task) {
        Task earlier = tasks.put(name, task);
        if (earlier != null) {
            earlier.requestStop();
            earlier.awaitEnd(HANDOVER_MILLIS);
        }
    }

    synchronized TopologyContext context(Task task, int id, TaskMetrics metrics, AtomicBoolean isPrepared) {
        TopologyView view = task.view;
        List<Integer> local = Json.list(task.setup.get("local_tasks")).stream()
                .map(it -> view.stormIds.get(Json.number(it))).sorted().toList();
        String stormId = (String) task.conf.get(Config.STORM_ID);
        TopologyContext context = new TopologyContext(view.topology, task.conf, view.taskToComponent, view.componentToTasks,
                view.fields, new HashMap<>(), stormId, code.toString(), pids.toString(), id, PORT, local, defaultResources,
                userResources, new HashMap<>(), metrics.registered, isPrepared, registry) {
            @Override
            public boolean doSanityCheck() {
                return false;
            }
        };
        if (defaultResources.isEmpty()) {
            int threads = Json.number(task.conf.get(Config.TOPOLOGY_WORKER_SHARED_THREAD_POOL_SIZE));
            defaultResources.put(WorkerTopologyContext.SHARED_EXECUTOR, Executors.newFixedThreadPool(threads));
            registry.start(task.conf, PORT);
            startHooks(task, new WorkerUserContext(view.topology, task.conf, view.taskToComponent, view.componentToTasks,
                    view.fields, stormId, code.toString(), pids.toString(), PORT, local, defaultResources, userResources,
                    null, null, null));
            startConsumers(task, context);
        }
        return context;
    }

    private void startHooks(Task task, WorkerUserContext context) {
        for (ByteBuffer serialized : Json.<ByteBuffer>list(captured.topology().get_worker_hooks())) {
            IWorkerHook hook = Utils.javaDeserialize(Utils.toByteArray(serialized), IWorkerHook.class);
            hook.start(task.conf, context);
            hooks.add(hook);
        }
    }

    private void startConsumers(Task task, TopologyContext context) {
        for (Object entry : Json.list(task.conf.get(Config.TOPOLOGY_METRICS_CONSUMER_REGISTER))) {
            Map<String, Object> spec = Json.map(entry);
            IMetricsConsumer consumer = ReflectionUtils.newInstance((String) spec.get("class"));
            consumer.prepare(task.conf, spec.get("argument"), context, task::report);
            consumers.put(consumer, new FilterByMetricName(Json.list(spec.get("whitelist")), Json.list(spec.get("blacklist")))::apply);
        }
    }

    synchronized void consume(IMetricsConsumer.TaskInfo info, Collection<IMetricsConsumer.DataPoint> points) {
        consumers.forEach((consumer, filter) -> consumer.handleDataPoints(info, points.stream().filter(filter).toList()));
    }

    void stop(long millis) {
        long end = System.currentTimeMillis() + millis;
        tasks.values().forEach(Task::requestStop);
        tasks.values().forEach(task -> task.awaitEnd(end - System.currentTimeMillis()));
        consumers.keySet().forEach(IMetricsConsumer::cleanup);
        hooks.forEach(IWorkerHook::shutdown);
    }
}
