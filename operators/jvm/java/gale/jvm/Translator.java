package gale.jvm;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.storm.Config;
import org.apache.storm.Constants;
import org.apache.storm.drpc.DRPCSpout;
import org.apache.storm.generated.ComponentCommon;
import org.apache.storm.generated.GlobalStreamId;
import org.apache.storm.generated.Grouping;
import org.apache.storm.task.IBolt;
import org.apache.storm.testing.FeederSpout;
import org.apache.storm.topology.IBasicBolt;
import org.apache.storm.topology.IStatefulComponent;
import org.apache.storm.topology.IWindowedBolt;
import org.apache.storm.trident.topology.MasterBatchCoordinator;
import org.apache.storm.utils.Utils;

/** Writes a captured topology as a topology file, or refuses what Gale does not support. */
final class Translator {
    /** A stream on which nothing is emitted, for a bolt that has only ticks. */
    static final String NO_INPUT = "_no-input";
    static final String CAPTURED_FILE = "topology.storm";
    private static final String DRPC_OPTION = "gale.drpc.";
    private static final int DRPC_PORT = 3774, YEAR_SECONDS = 365 * 24 * 3600;
    private static final List<String> UNSUPPORTED = List.of(Config.TOPOLOGY_BLOBSTORE_MAP, Config.TOPOLOGY_AUTO_CREDENTIALS,
            Config.TOPOLOGY_CLASSPATH, Config.TOPOLOGY_CLASSPATH_BEGINNING);
    /** The settings that the worker acts on when it starts the JVM. */
    private static final List<String> JVM_SETTINGS = List.of(Config.TOPOLOGY_WORKER_CHILDOPTS, Config.TOPOLOGY_ENVIRONMENT);

    private final Captured captured;
    private final List<String> jars;
    private final Map<String, ComponentCommon> components;
    private final Map<String, String> names;
    private final Map<String, String> classes = new HashMap<>();
    private final Set<String> functions = new TreeSet<>(), drpcSpouts = new HashSet<>(), stateful = new HashSet<>();
    /** Each subscription that closes a cycle, as its source and its reader. */
    private final Set<List<String>> feedback = new HashSet<>();
    private final StringBuilder text = new StringBuilder();
    private final String requestSpout;

    Translator(Captured captured, List<String> jars) {
        this.captured = captured;
        this.jars = jars;
        components = captured.components();
        names = Captured.galeNames(components.keySet());
        String id = "drpc";
        while (names.containsValue(id)) {
            id += "_";
        }
        requestSpout = id;
    }

    static int drpcPort(Map<String, Object> conf) {
        return Json.number(conf.getOrDefault("drpc.http.port", DRPC_PORT));
    }

    String translate(String name) throws IOException, ClassNotFoundException {
        refuseUnsupported();
        for (String id : components.keySet()) {
            examine(id);
        }
        Set<String> reached = new HashSet<>();
        captured.topology().get_spouts().keySet().stream().sorted().forEach(id -> findCycles(id, reached, new HashSet<>()));
        components.keySet().forEach(id -> findCycles(id, reached, new HashSet<>()));

        writeSettings(name);
        text.append("\nspouts:\n");
        List<String> spouts = components.keySet().stream()
                .filter(id -> captured.topology().get_spouts().containsKey(id) && !drpcSpouts.contains(id)).toList();
        if (!functions.isEmpty()) {
            writeRequestSpout();
        }
        for (String id : spouts) {
            writeComponent(id);
        }
        text.append("\nbolts:\n");
        for (String id : components.keySet().stream().filter(id -> !spouts.contains(id)).toList()) {
            writeComponent(id);
        }
        return text.toString();
    }

    private void refuseUnsupported() {
        for (String key : UNSUPPORTED) {
            Object value = captured.conf().get(key);
            if (value != null && !value.equals(List.of()) && !value.equals(Map.of())) {
                throw new Components.Mistake("Gale does not support `" + key + "`");
            }
        }
        if (captured.topology().get_state_spouts_size() > 0) {
            throw new Components.Mistake("Gale does not support state spouts");
        }
        components.forEach((id, common) -> {
            if (captured.tasks(id) < 1) {
                throw new Components.Mistake("`" + id + "` has no tasks");
            }
            for (GlobalStreamId input : inputsOf(id).keySet()) {
                ComponentCommon source = components.get(input.get_componentId());
                if (Utils.isSystemId(input.get_componentId()) || Utils.isSystemId(input.get_streamId())) {
                    throw new Components.Mistake("`" + id + "` reads the system stream `" + input.get_streamId()
                            + "`, and Gale has only ticks");
                } else if (source == null || !source.get_streams().containsKey(input.get_streamId())) {
                    throw new Components.Mistake("`" + id + "` reads the stream `" + input.get_streamId() + "` of `"
                            + input.get_componentId() + "`, which does not exist");
                }
            }
        });
    }

    /** A bolt's subscriptions in order, apart from any to ticks, which come without one. */
    private Map<GlobalStreamId, Grouping> inputsOf(String id) {
        Map<GlobalStreamId, Grouping> inputs = new TreeMap<>(components.get(id).get_inputs());
        inputs.keySet().removeIf(input -> input.get_streamId().equals(Constants.SYSTEM_TICK_STREAM_ID));
        return inputs;
    }

    /** Looks inside a component for what needs more than hosting, and for the class to show for it. */
    private void examine(String id) throws IOException, ClassNotFoundException {
        Object outer = Components.restore(captured.object(id), object -> {
            if (object instanceof DRPCSpout spout) {
                functions.add(spout.get_function());
                drpcSpouts.add(id);
            } else if (object instanceof FeederSpout) {
                throw new Components.Mistake("Gale does not support FeederSpout, since `main` and the tasks share no memory");
            } else if (object instanceof MasterBatchCoordinator && captured.conf().get(Config.TRANSACTIONAL_ZOOKEEPER_SERVERS) == null
                    && captured.conf().get(Config.STORM_ZOOKEEPER_SERVERS) == null) {
                throw new Components.Mistake("Trident keeps its transactions in ZooKeeper, and this topology names none; add "
                        + "-c 'transactional.zookeeper.servers=[\"HOST\"]' -c transactional.zookeeper.port=2181");
            }
            if (object instanceof IStatefulComponent) {
                stateful.add(id);
            }
            if (object instanceof IBolt || object instanceof IBasicBolt || object instanceof IWindowedBolt
                    || object instanceof IStatefulComponent) {
                classes.putIfAbsent(id, object.getClass().getName());
            }
        });
        classes.putIfAbsent(id, outer.getClass().getName());
    }

    private void findCycles(String id, Set<String> reached, Set<String> path) {
        if (!reached.add(id)) {
            return;
        }
        path.add(id);
        for (String reader : components.keySet()) {
            if (inputsOf(reader).keySet().stream().anyMatch(input -> input.get_componentId().equals(id))) {
                if (path.contains(reader)) {
                    feedback.add(List.of(id, reader));
                }
                findCycles(reader, reached, path);
            }
        }
        path.remove(id);
    }

    private void writeSettings(String name) {
        Map<String, Object> conf = captured.conf();
        int timeout = 0;
        for (String spout : captured.topology().get_spouts().keySet()) {
            timeout = Math.max(timeout, Json.number(captured.confOf(spout).getOrDefault(Config.TOPOLOGY_MESSAGE_TIMEOUT_SECS, 30)));
        }
        line(0, "name", scalar(galeName(name)));
        line(0, "workers", conf.getOrDefault(Config.TOPOLOGY_WORKERS, 1));
        if (conf.get(Config.TOPOLOGY_ACKER_EXECUTORS) instanceof Number ackers && ackers.intValue() == 0) {
            line(0, "guarantee", "at-most-once");
        }
        boolean hasTimeouts = !Boolean.FALSE.equals(conf.get(Config.TOPOLOGY_ENABLE_MESSAGE_TIMEOUTS));
        line(0, "message_timeout", (hasTimeouts ? timeout : YEAR_SECONDS) + "s");
        text.append("# Storm's bolts cannot be asked to flush, so a window must have room for all its tuples.\n");
        line(0, "max_pending", 10_000_000);
        text.append("# As in Storm, a spout that keeps throwing is restarted for ever.\n");
        line(0, "max_retries", 1_000_000_000);
    }

    static String galeName(String name) {
        return Captured.galeNames(List.of(name)).get(name);
    }

    private void writeRequestSpout() {
        Map<String, Object> with = new LinkedHashMap<>();
        with.put("listen", drpcPort(captured.conf()));
        with.put("function", List.copyOf(functions));
        with.put("pick", Map.of("function", "$function"));
        with.put("timeout", captured.conf().getOrDefault("drpc.request.timeout.secs", 600) + "s");
        captured.conf().forEach((key, value) -> {
            if (key.startsWith(DRPC_OPTION)) {
                with.put(key.substring(DRPC_OPTION.length()), value);
            }
        });
        line(1, requestSpout, "");
        line(2, "use", "request");
        line(2, "with", Json.write(with));
        line(2, "emits", "{ function: string, args: string }");
    }

    private void writeComponent(String id) throws IOException, ClassNotFoundException {
        Map<String, Object> conf = captured.confOf(id);
        line(1, scalar(names.get(id)), "");
        line(2, "java", scalar(classes.get(id)));
        line(2, "jar", list(jars));
        line(2, "captured", CAPTURED_FILE);
        int tasks = captured.tasks(id);
        // Storm files a stateful bolt's state by task, so no rebalance may change their number.
        line(2, "parallelism", stateful.contains(id) ? "{ min: " + tasks + ", max: " + tasks + " }" : tasks);
        line(2, "track_unanchored", false);
        Map<String, Object> with = new TreeMap<>(captured.conf());
        with.entrySet().removeIf(it -> it.getValue() == null || !JVM_SETTINGS.contains(it.getKey()));
        if (!with.isEmpty()) {
            line(2, "with", Json.write(with).replace("${", "$${"));
        }
        if (drpcSpouts.contains(id)) {
            line(2, "inputs", "[" + requestSpout + "]");
        } else if (captured.topology().get_bolts().containsKey(id)) {
            writeInputs(id);
            if (conf.get(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS) instanceof Number seconds && seconds.intValue() > 0) {
                line(2, "tick", seconds.intValue() + "s");
            }
        }
        writeStreams(id);
    }

    private void writeStreams(String id) {
        List<String> named = new ArrayList<>();
        Captured.galeNames(components.get(id).get_streams().keySet()).forEach((stream, name) -> {
            List<String> fields = components.get(id).get_streams().get(stream).get_output_fields();
            String written = list(fields.isEmpty() ? List.of("_") : fields);
            if (name.equals(Utils.DEFAULT_STREAM_ID)) {
                line(2, "emits", written);
            } else {
                named.add(scalar(name) + ": " + written);
            }
        });
        if (id.equals(firstSpout()) && captured.topology().get_bolts().keySet().stream().anyMatch(this::lacksInput)) {
            named.add(NO_INPUT + ": [_]");
        }
        if (!named.isEmpty()) {
            line(2, "streams", "{ " + String.join(", ", named) + " }");
        }
    }

    private String firstSpout() {
        return new TreeSet<>(captured.topology().get_spouts().keySet()).first();
    }

    private boolean lacksInput(String bolt) {
        return inputsOf(bolt).keySet().stream().allMatch(input -> feedback.contains(List.of(input.get_componentId(), bolt)));
    }

    private void writeInputs(String id) {
        line(2, "inputs", "");
        if (lacksInput(id)) {
            text.append("      - { from: ").append(scalar(names.get(firstSpout()) + "." + NO_INPUT)).append(", grouping: global }\n");
        }
        inputsOf(id).forEach((input, grouping) -> {
            String source = input.get_componentId();
            String stream = Captured.galeNames(components.get(source).get_streams().keySet()).get(input.get_streamId());
            String from = names.get(source) + (stream.equals(Utils.DEFAULT_STREAM_ID) ? "" : "." + stream);
            text.append("      - { from: ").append(scalar(from)).append(", grouping: ").append(grouping(grouping));
            text.append(feedback.contains(List.of(source, id)) ? ", feedback: true }\n" : " }\n");
        });
    }

    private static String grouping(Grouping grouping) {
        return switch (grouping.getSetField()) {
            case FIELDS -> grouping.get_fields().isEmpty() ? "global" : "fields, by: " + list(grouping.get_fields());
            case SHUFFLE, NONE -> "shuffle";
            case LOCAL_OR_SHUFFLE -> "local-or-shuffle";
            case ALL -> "all";
            case DIRECT -> "direct";
            case CUSTOM_OBJECT -> "custom, java: " + scalar(grouping.get_custom_object().get_full_class_name());
            case CUSTOM_SERIALIZED ->
                    "custom, java: " + scalar(Utils.javaDeserialize(grouping.get_custom_serialized(), Object.class).getClass().getName());
        };
    }

    private void line(int depth, String key, Object value) {
        text.append("  ".repeat(depth)).append(key).append(':').append(value.equals("") ? "" : " " + value).append('\n');
    }

    private static String list(List<String> items) {
        return items.stream().map(Translator::scalar).collect(Collectors.joining(", ", "[", "]"));
    }

    /** Text in YAML, which neither YAML nor Gale's variables will read as anything else. */
    private static String scalar(String text) {
        boolean isPlain = text.matches("[A-Za-z_/][\\w./$-]*") && !text.matches("(?i)null|true|false");
        return isPlain ? text : Json.write(text).replace("${", "$${");
    }
}
