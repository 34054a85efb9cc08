package gale.jvm;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.storm.Constants;
import org.apache.storm.generated.Bolt;
import org.apache.storm.generated.ComponentCommon;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.generated.GlobalStreamId;
import org.apache.storm.generated.Grouping;
import org.apache.storm.generated.NullStruct;
import org.apache.storm.generated.SpoutSpec;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.generated.StreamInfo;
import org.apache.storm.grouping.PartialKeyGrouping;
import org.apache.storm.tuple.Fields;
import org.apache.storm.utils.Utils;

/**
 * Gale's running topology, in Storm's terms and under Storm's names.
 *
 * <p>Gale's layout decides what the components, tasks and subscriptions are, since a rebalance or an
 * edited topology file may have changed them. The captured topology only supplies names and objects.
 */
final class TopologyView {
    /** Ids from here on are for tasks that the submitted topology did not have. */
    private static final int EXTRA_IDS = 100_000;

    /** One bolt's subscription. {@code galeStream} is the stream's name in the topology file. */
    record Edge(String source, String stream, String galeStream, String reader, Grouping grouping,
            boolean isFromJava, boolean isToJava, boolean isChosenBySender) {}

    final Captured captured;
    final StormTopology topology = Captured.empty().topology();
    final List<Edge> edges = new ArrayList<>();
    final Map<Integer, String> taskToComponent = new TreeMap<>();
    final Map<String, List<Integer>> componentToTasks = new HashMap<>();
    final Map<String, Map<String, Fields>> fields = new HashMap<>();
    final List<Integer> stormIds = new ArrayList<>();
    final Map<Integer, Integer> galeIds = new HashMap<>();
    private final Map<String, String> stormNames;
    private final Map<String, ComponentCommon> submitted;
    private final Map<String, ComponentCommon> commons = new LinkedHashMap<>();

    TopologyView(Captured captured, Map<String, Object> layout) throws IOException, ReflectiveOperationException {
        this.captured = captured;
        submitted = captured.components();
        stormNames = invert(Captured.galeNames(submitted.keySet()));
        Map<String, Integer> firstIds = firstIds();
        for (List<Object> component : Json.<List<Object>>list(layout.get("components"))) {
            addComponent(stormName((String) component.get(0)), Json.number(component.get(1)), firstIds);
        }
        for (Object edge : Json.list(layout.get("edges"))) {
            addEdge(Json.map(edge));
        }
        commons.forEach((id, common) -> {
            ComponentObject object = captured.object(id);
            object = object == null ? ComponentObject.serialized_java(new byte[0]) : object;
            if (common.get_inputs().isEmpty() && !captured.topology().get_bolts().containsKey(id)) {
                topology.put_to_spouts(id, new SpoutSpec(object, common));
            } else {
                topology.put_to_bolts(id, new Bolt(object, common));
            }
        });
        fields.put(Constants.SYSTEM_COMPONENT_ID, Map.of(Constants.SYSTEM_TICK_STREAM_ID, new Fields("rate_secs")));
    }

    /** Whether the stream has a reader that is not Java. */
    boolean isPortable(String source, String stream) {
        return edges.stream().anyMatch(it -> it.source().equals(source) && it.stream().equals(stream) && !it.isToJava());
    }

    String stormName(String galeName) {
        return stormNames.getOrDefault(galeName, galeName);
    }

    /** Records a stream of the topology file, and returns Storm's name for it. */
    String addStream(String component, String galeStream, List<String> names) {
        Map<String, StreamInfo> declared = submitted.containsKey(component) ? submitted.get(component).get_streams() : Map.of();
        String stream = invert(Captured.galeNames(declared.keySet())).getOrDefault(galeStream, galeStream);
        StreamInfo info = declared.get(stream);
        if (info == null || !info.get_output_fields().isEmpty()) {
            info = new StreamInfo(names, info != null && info.is_direct());
        }
        commons.get(component).put_to_streams(stream, info);
        fields.get(component).put(stream, new Fields(info.get_output_fields()));
        return stream;
    }

    /**
     * The first task id that Storm would give each captured component. Stateful bolts file their state
     * under their task ids, so those must not change when another component is rebalanced.
     */
    private Map<String, Integer> firstIds() {
        Map<String, Integer> counts = new TreeMap<>();
        submitted.keySet().forEach(id -> counts.put(id, captured.tasks(id)));
        Object ackers = captured.conf().get("topology.acker.executors");
        counts.put("__acker", Json.number(ackers != null ? ackers : captured.conf().getOrDefault("topology.workers", 1)));
        int next = 1;
        for (Map.Entry<String, Integer> entry : counts.entrySet()) {
            next += entry.setValue(next);
        }
        return counts;
    }

    private void addComponent(String id, int tasks, Map<String, Integer> firstIds) {
        ComponentCommon old = submitted.get(id);
        int known = old == null ? 0 : captured.tasks(id);
        int extra = submitted.isEmpty() ? stormIds.size() + 1 : EXTRA_IDS * (commons.size() + 1);
        List<Integer> ids = IntStream.range(0, tasks).mapToObj(at -> at < known ? firstIds.get(id) + at : extra + at).toList();
        for (Integer task : ids) {
            galeIds.put(task, stormIds.size());
            stormIds.add(task);
            taskToComponent.put(task, id);
        }
        componentToTasks.put(id, ids);
        ComponentCommon common = new ComponentCommon(new HashMap<>(), new HashMap<>());
        common.set_parallelism_hint(tasks);
        common.set_json_conf(old != null && old.is_set_json_conf() ? old.get_json_conf() : "{}");
        commons.put(id, common);
        fields.put(id, new HashMap<>());
        if (old != null) {
            Captured.galeNames(old.get_streams().keySet())
                    .forEach((stream, name) -> addStream(id, name, old.get_streams().get(stream).get_output_fields()));
        }
    }

    private void addEdge(Map<String, Object> edge) throws ReflectiveOperationException {
        String source = stormName((String) edge.get("source")), reader = stormName((String) edge.get("reader"));
        String galeStream = (String) edge.get("stream");
        if (!commons.containsKey(source)) {
            // The source is `dead-letters`, which has no tasks.
            addComponent(source, 0, Map.of());
        }
        String stream = addStream(source, galeStream, Json.list(edge.get("fields")));
        GlobalStreamId id = new GlobalStreamId(source, stream);
        Grouping grouping = grouping(edge, submitted.containsKey(reader) ? submitted.get(reader).get_inputs().get(id) : null);
        boolean isHidden = galeStream.equals(Translator.NO_INPUT) || captured.topology().get_spouts().containsKey(reader);
        if (!isHidden) {
            commons.get(reader).put_to_inputs(id, grouping);
        }
        edges.add(new Edge(source, stream, galeStream, reader, grouping, (Boolean) edge.get("is_from_java"),
                (Boolean) edge.get("is_to_java"), (Boolean) edge.get("is_chosen_by_sender")));
    }

    private Grouping grouping(Map<String, Object> edge, Grouping old) throws ReflectiveOperationException {
        List<String> by = Json.list(edge.get("by"));
        if (edge.get("java") instanceof String className) {
            boolean isCaptured = old != null && (old.is_set_custom_serialized() || old.is_set_custom_object());
            if (isCaptured) {
                return old;
            }
            // Only the sender's JVM is sure to have the class.
            return Grouping.custom_serialized(
                    (Boolean) edge.get("is_own") ? Utils.javaSerialize(Components.construct(className, List.of())) : new byte[0]);
        }
        return switch ((String) edge.get("grouping")) {
            case "fields" -> Grouping.fields(by);
            case "global" -> Grouping.fields(List.of());
            case "all" -> Grouping.all(new NullStruct());
            case "direct" -> Grouping.direct(new NullStruct());
            case "local-or-shuffle" -> Grouping.local_or_shuffle(new NullStruct());
            case "partial-key" -> Grouping.custom_serialized(Utils.javaSerialize(new PartialKeyGrouping(new Fields(by))));
            default -> Grouping.shuffle(new NullStruct());
        };
    }

    private static Map<String, String> invert(Map<String, String> map) {
        Map<String, String> inverse = new HashMap<>();
        map.forEach((key, value) -> inverse.put(value, key));
        return inverse;
    }
}
