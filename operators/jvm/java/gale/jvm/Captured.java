package gale.jvm;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.storm.generated.ComponentCommon;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.utils.Utils;

/**
 * What a {@code main} has submitted.
 *
 * <p>Its file is a stored format: the version, and then the configuration as JSON and the topology in
 * Thrift, each after its length. The file's names are Storm's, from which {@link #galeNames} gives Gale's.
 */
record Captured(Map<String, Object> conf, StormTopology topology) {
    private static final int VERSION = 1;
    private static final int NAME_LENGTH = 90;

    static Captured empty() {
        return new Captured(Map.of(), new StormTopology(new HashMap<>(), new HashMap<>(), new HashMap<>()));
    }

    static Captured read(Path path) throws IOException {
        try (DataInputStream in = new DataInputStream(Files.newInputStream(path))) {
            if (in.readInt() != VERSION) {
                throw new IOException("`captured` is not a file from `gale jar --save`, or is from a later release");
            }
            String conf = new String(in.readNBytes(in.readInt()), StandardCharsets.UTF_8);
            return new Captured(Json.parse(conf), Utils.thriftDeserialize(StormTopology.class, in.readNBytes(in.readInt())));
        }
    }

    void write(Path path) throws IOException {
        try (DataOutputStream out = new DataOutputStream(Files.newOutputStream(path))) {
            out.writeInt(VERSION);
            byte[] json = Json.write(new TreeMap<>(conf)).getBytes(StandardCharsets.UTF_8);
            for (byte[] part : new byte[][] {json, Utils.thriftSerialize(topology)}) {
                out.writeInt(part.length);
                out.write(part);
            }
        }
    }

    /** Every spout and bolt, in order of id. */
    Map<String, ComponentCommon> components() {
        Map<String, ComponentCommon> all = new TreeMap<>();
        topology.get_spouts().forEach((id, spout) -> all.put(id, spout.get_common()));
        topology.get_bolts().forEach((id, bolt) -> all.put(id, bolt.get_common()));
        return all;
    }

    ComponentObject object(String id) {
        if (topology.get_spouts().containsKey(id)) {
            return topology.get_spouts().get(id).get_spout_object();
        }
        return topology.get_bolts().containsKey(id) ? topology.get_bolts().get(id).get_bolt_object() : null;
    }

    /** The topology's configuration, with the component's own over it. */
    Map<String, Object> confOf(String id) {
        Map<String, Object> merged = new HashMap<>(conf);
        ComponentCommon common = components().get(id);
        if (common != null && common.is_set_json_conf()) {
            merged.putAll(Json.parse(common.get_json_conf()));
        }
        return merged;
    }

    /** How many tasks Storm would give the component. */
    int tasks(String id) {
        Map<String, Object> own = confOf(id);
        ComponentCommon common = components().get(id);
        int hint = common.is_set_parallelism_hint() ? common.get_parallelism_hint() : 1;
        int tasks = own.get("topology.tasks") instanceof Number number ? number.intValue() : hint;
        return own.get("topology.max.task.parallelism") instanceof Number most ? Math.min(most.intValue(), tasks) : tasks;
    }

    /** For each of Storm's ids, a name that a topology file can have. An id that is such a name keeps it. */
    static Map<String, String> galeNames(Collection<String> ids) {
        Map<String, String> names = new TreeMap<>();
        ids.stream().filter(id -> id.equals(plain(id))).forEach(id -> names.put(id, id));
        Set<String> taken = new HashSet<>(names.keySet());
        for (String id : new TreeSet<>(ids)) {
            String name = plain(id);
            for (int number = 2; !names.containsKey(id); name = plain(id) + "-" + number++) {
                if (taken.add(name)) {
                    names.put(id, name);
                }
            }
        }
        return names;
    }

    private static String plain(String id) {
        String name = id.replaceAll("^-|[^A-Za-z0-9_-]", "_");
        return name.isEmpty() || name.equals("dead-letters") ? name + "_" : name.substring(0, Math.min(name.length(), NAME_LENGTH));
    }
}
