package gale.jvm;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.drpc.DRPCSpout;
import org.apache.storm.generated.StreamInfo;
import org.apache.storm.spout.ISpout;
import org.apache.storm.task.IBolt;
import org.apache.storm.topology.IComponent;
import org.apache.storm.topology.OutputFieldsGetter;

/**
 * Says what the classes of a topology file declare. It reads a MessagePack list of each class's name,
 * role and arguments from the first file, and writes a JSON list to the second.
 */
public final class Inspect {
    private Inspect() {}

    public static void main(String[] args) throws IOException {
        List<Object> answers = new ArrayList<>();
        for (Object question : ValueReader.PLAIN.readList(ByteBuffer.wrap(Files.readAllBytes(Path.of(args[0]))))) {
            List<Object> parts = Json.list(question);
            try {
                answers.add(inspect((String) parts.get(0), parts.get(1).equals("spout"), Json.list(parts.get(2))));
            } catch (ReflectiveOperationException | RuntimeException | LinkageError thrown) {
                answers.add(Map.of("error", Task.describe(thrown)));
            }
        }
        Files.writeString(Path.of(args[1]), Json.write(answers));
        // A constructor may have started threads.
        System.exit(0);
    }

    private static Map<String, Object> inspect(String name, boolean isSpout, List<Object> args) throws ReflectiveOperationException {
        Object made = Components.create(name, args);
        if (!(isSpout ? made instanceof ISpout : made instanceof IBolt) || !(made instanceof IComponent component)) {
            throw new Components.Mistake("`" + name + "` is not a Storm " + (isSpout ? "spout" : "bolt"));
        } else if (made instanceof DRPCSpout) {
            throw new Components.Mistake("a topology file takes requests with `use: request`, and not with DRPCSpout");
        }
        OutputFieldsGetter getter = new OutputFieldsGetter();
        component.declareOutputFields(getter);
        Map<String, List<String>> streams = new HashMap<>();
        for (Map.Entry<String, StreamInfo> stream : getter.getFieldsDeclaration().entrySet()) {
            streams.put(stream.getKey(), stream.getValue().get_output_fields());
        }
        Map<String, Object> answer = new HashMap<>(Map.of("streams", streams));
        answer.put("tick_seconds", Json.map(component.getComponentConfiguration()).get(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS));
        return answer;
    }
}
