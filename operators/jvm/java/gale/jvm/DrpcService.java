package gale.jvm;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.ILocalDRPC;
import org.apache.storm.generated.DRPCExceptionType;
import org.apache.storm.generated.DRPCExecutionException;
import org.apache.storm.generated.DRPCRequest;
import org.apache.storm.thrift.TException;
import org.apache.storm.utils.ServiceRegistry;
import org.apache.storm.utils.WrappedDRPCExecutionException;

/**
 * Takes the place of Storm's DRPC server. Storm's classes find a server in their own process by its
 * id, so this one has the same id in the JVM of {@code main} and in every worker's.
 */
final class DrpcService implements ILocalDRPC {
    private static final String ID = "gale";

    /** The configuration of the last topology that {@code main} has submitted. */
    volatile Map<String, Object> conf = Map.of();
    private HttpClient client;

    /** Storm's registry only hands out random ids. */
    static void register() throws ReflectiveOperationException {
        Field services = ServiceRegistry.class.getDeclaredField("_services");
        services.setAccessible(true);
        Json.map(services.get(null)).put(ID, new DrpcService());
    }

    @Override
    public String getServiceId() {
        return ID;
    }

    @Override
    public DRPCRequest fetchRequest(String function) {
        return DrpcBolt.ASKING.get().take(function);
    }

    @Override
    public void result(String id, String result) {
        Connection connection = Task.CURRENT.get().connection;
        synchronized (connection) {
            connection.begin(Connection.REPLY).putText(id).putText(String.valueOf(result));
            connection.end();
        }
    }

    /** Only a spout that hears of a failure calls this, and Gale tells the caller by itself. */
    @Override
    public void failRequest(String id) {}

    @Override
    public void failRequestV2(String id, DRPCExecutionException cause) {}

    /** A {@code DRPCClient} in {@code main} calls the topology's {@code request} spout over HTTP. */
    @Override
    public String execute(String function, String args) throws TException {
        List<String> servers = Json.list(conf.get(Config.DRPC_SERVERS));
        String address = (servers.isEmpty() ? "127.0.0.1" : servers.get(0)) + ":" + Translator.drpcPort(conf);
        String path = URLEncoder.encode(function, StandardCharsets.UTF_8).replace("+", "%20");
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create("http://" + address + "/drpc/" + path));
        HttpResponse<String> response;
        try {
            response = client().send(request.POST(HttpRequest.BodyPublishers.ofString(args)).build(),
                    HttpResponse.BodyHandlers.ofString());
        } catch (IOException | InterruptedException cause) {
            throw new TException("cannot call the DRPC function at " + address, cause);
        }
        if (response.statusCode() == 200) {
            return response.body();
        }
        DRPCExecutionException failure = new WrappedDRPCExecutionException(response.body().strip());
        failure.set_type(response.statusCode() == 504 ? DRPCExceptionType.SERVER_TIMEOUT : DRPCExceptionType.FAILED_REQUEST);
        throw failure;
    }

    private synchronized HttpClient client() {
        client = client != null ? client : HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        return client;
    }

    @Override
    @SuppressWarnings("deprecation")
    public void shutdown() {}

    @Override
    public void close() {}
}
