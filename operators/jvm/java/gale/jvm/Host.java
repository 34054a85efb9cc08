package gale.jvm;

import java.io.IOException;
import java.io.InputStream;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Map;

/** The program of a worker's JVM. It runs a task for each connection, until its standard input closes. */
public final class Host {
    private static final int PROTOCOL = 1;
    /** How long components have to close: if the worker has asked them to, and if it has died. */
    private static final long ASKED_MILLIS = 8000, ORPHANED_MILLIS = 700;

    private Host() {}

    public static void main(String[] args) throws IOException, ReflectiveOperationException {
        InputStream lifeline = System.in;
        System.setIn(InputStream.nullInputStream());
        Worker worker = new Worker(java.nio.file.Path.of(args[1]));
        DrpcService.register();
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
            System.err.println("ERROR [" + thread.getName() + "] " + Task.describe(thrown));
            if (Task.CURRENT.get() != null) {
                Task.CURRENT.get().failWith(thrown);
            }
        });
        new Thread(() -> outlast(lifeline, worker), "gale-lifeline").start();
        try (ServerSocketChannel server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            server.bind(UnixDomainSocketAddress.of(args[0]), 4096);
            while (true) {
                SocketChannel socket = server.accept();
                new Thread(() -> serve(socket, worker)).start();
            }
        } catch (IOException failure) {
            System.err.println("ERROR [main] cannot listen for tasks: " + failure);
            Runtime.getRuntime().halt(1);
        }
    }

    private static void serve(SocketChannel socket, Worker worker) {
        Connection connection = null;
        try (socket) {
            connection = new Connection(socket);
            ByteBuffer frame = null;
            while (frame == null) {
                frame = connection.read(Long.MAX_VALUE);
            }
            Map<String, Object> setup = Json.map(ValueReader.PLAIN.read(frame.position(1)));
            Thread.currentThread().setName(setup.get("component") + "[" + setup.get("task") + "]");
            Task task;
            try {
                if (Json.number(setup.get("protocol")) != PROTOCOL) {
                    throw new Components.Mistake("its jars were packed by another release of Gale; submit it again");
                }
                task = Task.open(connection, worker, setup);
            } catch (Throwable thrown) {
                Task.crash(connection, Task.NO_INPUT, thrown);
                return;
            }
            synchronized (connection) {
                connection.begin(Connection.DONE);
                connection.flush();
            }
            task.run();
        } catch (IOException closed) {
            // The worker has given the task up before it opened.
        } finally {
            if (connection != null) {
                connection.close();
            }
        }
    }

    private static void outlast(InputStream lifeline, Worker worker) {
        long patience = ORPHANED_MILLIS;
        try {
            patience = lifeline.read() < 0 ? ORPHANED_MILLIS : ASKED_MILLIS;
        } catch (IOException broken) {
            // The worker has gone.
        }
        long millis = patience;
        Thread exit = new Thread(() -> {
            try {
                worker.stop(millis);
            } finally {
                System.exit(0);
            }
        });
        exit.start();
        try {
            exit.join(millis + millis / 4);
        } catch (InterruptedException ignored) {
            // The JVM ends either way.
        }
        Runtime.getRuntime().halt(0);
    }
}
