package gale.jvm;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.storm.Config;
import org.apache.storm.daemon.GrouperFactory;
import org.apache.storm.grouping.LoadAwareCustomStreamGrouping;
import org.apache.storm.grouping.LoadMapping;
import org.apache.storm.hooks.info.EmitInfo;
import org.apache.storm.task.TopologyContext;

/**
 * Turns a component's emits into records.
 *
 * <p>Storm's {@code emit} returns the receiving tasks at once, so Storm's own groupings pick the tasks
 * of Java readers here. The first record of an emit also goes to the readers whose task Gale picks.
 */
final class Emitter {
    /** As {@code ONLY_CHOSEN} in {@code operators/api/src/output.rs}. */
    private static final int ONLY_CHOSEN = 1 << 31, NO_TASK = -1;

    private static final class Stream {
        int index, fields;
        ValueWriter writer;
        final List<LoadAwareCustomStreamGrouping> groupings = new ArrayList<>();
        final List<Integer> direct = new ArrayList<>(), pickedByGale = new ArrayList<>(), chosen = new ArrayList<>();
    }

    private final Connection connection;
    private final TopologyView view;
    private final TopologyContext context;
    private final Map<String, Stream> streams = new HashMap<>();
    private final Bytes row = new Bytes();

    Emitter(Connection connection, TopologyView view, TopologyContext context, List<String> names) {
        this.connection = connection;
        this.view = view;
        this.context = context;
        Opaque opaque = new Opaque(context.getConf());
        for (int index = 0; index < names.size(); index++) {
            if (names.get(index) != null) {
                streams.put(names.get(index), stream(index, names.get(index), opaque));
            }
        }
    }

    private Stream stream(int index, String name, Opaque opaque) {
        Stream stream = new Stream();
        stream.index = index;
        stream.fields = context.getThisOutputFields(name).size();
        for (TopologyView.Edge edge : view.edges) {
            if (!edge.source().equals(context.getThisComponentId()) || !edge.stream().equals(name)) {
                continue;
            }
            List<Integer> tasks = context.getComponentTasks(edge.reader());
            if (edge.grouping().is_set_direct()) {
                stream.direct.addAll(tasks);
            } else if (edge.isChosenBySender()) {
                LoadAwareCustomStreamGrouping grouping = GrouperFactory.mkGrouper(context, edge.source(), name,
                        context.getThisOutputFields(name), edge.grouping(), tasks,
                        Map.of(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true));
                grouping.refreshLoad(new LoadMapping());
                stream.groupings.add(grouping);
                stream.chosen.addAll(tasks);
            } else {
                stream.pickedByGale.addAll(edge.grouping().is_set_all() ? tasks : tasks.subList(0, 1));
            }
        }
        stream.writer = new ValueWriter(opaque, view.isPortable(context.getThisComponentId(), name));
        return stream;
    }

    /**
     * Writes one record for each chosen task, or one for none, and returns all the receiving tasks.
     * {@code anchors} appends each record's anchors. The caller must hold the connection's monitor.
     */
    List<Integer> emit(String name, Integer directTask, List<Object> values, Consumer<Bytes> anchors) {
        Stream stream = streams.get(name);
        if (stream == null) {
            throw new IllegalArgumentException("Unknown stream ID: " + name);
        } else if (values.size() != stream.fields) {
            throw new IllegalArgumentException("Tuple created with wrong number of fields. Expected " + stream.fields
                    + " fields but got " + values.size() + " fields");
        }
        List<Integer> tasks = directTask == null ? choose(stream, values) : direct(stream, directTask);
        row.truncate(0);
        stream.writer.writeRow(values, row);
        for (int at = 0; at < Math.max(1, tasks.size()); at++) {
            int task = tasks.isEmpty() ? NO_TASK : view.galeIds.get(tasks.get(at));
            if (at > 0 || directTask != null) {
                task = ONLY_CHOSEN | (tasks.isEmpty() ? Integer.MAX_VALUE - 1 : task);
            }
            Bytes record = connection.begin(Connection.EMIT).putInt(stream.index).putInt(task);
            anchors.accept(record);
            record.putInt(row.size()).put(row);
            connection.end();
        }
        if (directTask == null) {
            tasks.addAll(stream.pickedByGale);
        }
        if (!context.getHooks().isEmpty()) {
            new EmitInfo(values, name, context.getThisTaskId(), tasks).applyOn(context);
        }
        return tasks;
    }

    private List<Integer> choose(Stream stream, List<Object> values) {
        if (!stream.direct.isEmpty()) {
            throw new IllegalArgumentException("Cannot do regular emit to direct stream");
        }
        List<Integer> tasks = new ArrayList<>(2);
        for (LoadAwareCustomStreamGrouping grouping : stream.groupings) {
            for (Integer task : grouping.chooseTasks(context.getThisTaskId(), values)) {
                if (!stream.chosen.contains(task)) {
                    throw new IllegalArgumentException("a grouping chose task " + task + ", which does not read the stream");
                }
                tasks.add(task);
            }
        }
        return tasks;
    }

    /** As in Storm, a tuple for a task that does not read the stream goes nowhere. */
    private static List<Integer> direct(Stream stream, Integer task) {
        if (stream.chosen.contains(task) || stream.pickedByGale.contains(task)) {
            throw new IllegalArgumentException("Cannot emitDirect to a task expecting a regular grouping");
        }
        return stream.direct.contains(task) ? List.of(task) : List.of();
    }
}
