package gale.jvm;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.storm.Config;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.generated.Nimbus;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.generated.SubmitOptions;
import org.apache.storm.generated.TopologyInitialStatus;
import org.apache.storm.utils.DRPCClient;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/**
 * Runs a user's {@code main} with Gale in the place of Storm's Nimbus.
 *
 * <p>Its first argument is a socket of the {@code gale} command. It reads one line of JSON with its
 * settings from there, and then writes a line for each thing to do, which is answered by a line.
 */
public final class Capture implements InvocationHandler {
    private final BufferedReader answers;
    private final Writer requests;
    private final Map<String, Object> settings;
    private final DrpcService drpc = new DrpcService();

    private Capture(SocketChannel socket) throws IOException {
        answers = new BufferedReader(Channels.newReader(socket, StandardCharsets.UTF_8));
        requests = Channels.newWriter(socket, StandardCharsets.UTF_8);
        settings = Json.parse(answers.readLine());
    }

    public static void main(String[] args) throws IOException {
        Capture capture = new Capture(SocketChannel.open(UnixDomainSocketAddress.of(args[0])));
        // Storm's classes keep these for the rest of the JVM's life.
        new NimbusClient.LocalOverride((Nimbus.Iface) Proxy.newProxyInstance(Capture.class.getClassLoader(),
                new Class<?>[] {Nimbus.Iface.class}, capture));
        new DRPCClient.LocalOverride(capture.drpc);
        capture.drpc.conf = Utils.readCommandLineOpts();
        try {
            mainOf(args[1]).invoke(null, (Object) Arrays.copyOfRange(args, 2, args.length));
        } catch (ReflectiveOperationException | RuntimeException | LinkageError thrown) {
            capture.call(Map.of("do", "fail", "error", explain(thrown instanceof InvocationTargetException ? thrown.getCause() : thrown)));
            System.exit(1);
        }
        capture.call(Map.of("do", "return"));
    }

    private static Method mainOf(String className) {
        try {
            Method main = Class.forName(className).getMethod("main", String[].class);
            main.setAccessible(true);
            return main;
        } catch (ClassNotFoundException missing) {
            throw new Components.Mistake("there is no class `" + className + "` in the jar");
        } catch (NoSuchMethodException missing) {
            throw new Components.Mistake("`" + className + "` has no `public static void main(String[])`");
        }
    }

    private static String explain(Throwable thrown) {
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            if (cause instanceof Components.Mistake) {
                return cause.getMessage();
            } else if (cause instanceof NoClassDefFoundError && String.valueOf(cause.getMessage()).matches("org/apache/storm/Local\\w+")) {
                return "Gale does not support `" + cause.getMessage().replace('/', '.')
                        + "`\n  help: submit with StormSubmitter, and run that with `gale local`";
            } else if (cause instanceof UnsupportedClassVersionError) {
                return cause.getMessage() + "\n  help: put a newer Java on PATH, or build the jar for this one";
            }
        }
        return "`main` failed: " + Task.describe(thrown);
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] args) throws IOException, ClassNotFoundException {
        switch (method.getName()) {
            case "isTopologyNameAllowed":
                return true;
            case "beginFileUpload":
                return "Gale";
            case "uploadChunk", "finishFileUpload":
                return null;
            case "submitTopology", "submitTopologyWithOpts":
                boolean isInactive = args.length > 4 && ((SubmitOptions) args[4]).get_initial_status() == TopologyInitialStatus.INACTIVE;
                if (isInactive || (args.length > 4 && ((SubmitOptions) args[4]).is_set_creds())) {
                    throw new Components.Mistake("Gale does not support SubmitOptions with credentials or an inactive status");
                }
                submit((String) args[0], Json.parse((String) args[2]), (StormTopology) args[3]);
                return null;
            case "killTopology", "killTopologyWithOpts", "activate", "deactivate":
                Map<String, Object> request = new HashMap<>(Map.of("name", Translator.galeName((String) args[0])));
                request.put("do", method.getName().startsWith("kill") ? "kill" : method.getName());
                if (args.length > 1 && args[1] instanceof KillOptions options && options.is_set_wait_secs()) {
                    request.put("wait_seconds", options.get_wait_secs());
                }
                call(request);
                return null;
            case "getBlobMeta", "beginCreateBlob":
                throw new Components.Mistake("Gale does not support `topology.blobstore.map`, or any other use of the blob store");
            default:
                throw new Components.Mistake("Gale does not support the Nimbus call `" + method.getName()
                        + "`\n  help: Gale's own commands and HTTP API give a topology's status");
        }
    }

    private void submit(String name, Map<String, Object> submitted, StormTopology topology) throws IOException, ClassNotFoundException {
        Map<String, Object> conf = new HashMap<>(Utils.findAndReadConfigFile("storm.yaml", false));
        conf.putAll(submitted);
        // StormSubmitter makes up a new password each time, with which a later run could not read what Trident stored.
        conf.remove(Config.STORM_ZOOKEEPER_TOPOLOGY_AUTH_PAYLOAD);
        conf.remove(Config.STORM_ZOOKEEPER_TOPOLOGY_AUTH_SCHEME);
        conf.values().removeIf(value -> value == null);
        conf.put(Config.TOPOLOGY_NAME, name);
        Captured captured = new Captured(conf, topology);
        for (String key : List.of(Config.TOPOLOGY_KRYO_REGISTER, Config.TOPOLOGY_KRYO_DECORATORS)) {
            Set<Object> all = new LinkedHashSet<>(entries(conf.get(key)));
            captured.components().keySet().forEach(id -> all.addAll(entries(captured.confOf(id).get(key))));
            conf.put(key, new ArrayList<>(all));
        }
        String text = new Translator(captured, Json.list(settings.get("jars"))).translate(name);
        Path folder = Files.createTempDirectory(Path.of((String) settings.get("folder")), "topology-");
        captured.write(folder.resolve(Translator.CAPTURED_FILE));
        Files.writeString(folder.resolve("topology.yaml"), text);
        drpc.conf = conf;
        call(Map.of("do", "submit", "folder", folder.toString()));
    }

    /** Kryo's registrations are a list, or one map from classes to their serializers. */
    private static List<Object> entries(Object registrations) {
        return registrations instanceof Map ? List.of(registrations) : Json.list(registrations);
    }

    private synchronized void call(Map<String, Object> request) throws IOException {
        requests.write(Json.write(request) + "\n");
        requests.flush();
        String answer = answers.readLine();
        if (answer == null) {
            System.exit(1);
        } else if (Json.parse(answer).get("error") instanceof String error) {
            throw new Components.Mistake(error);
        }
    }
}
