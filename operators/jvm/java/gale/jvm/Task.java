package gale.jvm;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.storm.Config;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.hooks.ITaskHook;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.IComponent;
import org.apache.storm.utils.ReflectionUtils;
import org.slf4j.LoggerFactory;

/** One instance of a spout or a bolt, on a thread of its own. After an exception Gale opens another. */
abstract class Task {
    /** The task that a thread belongs to, which is also so for the threads that user code starts. */
    static final InheritableThreadLocal<Task> CURRENT = new InheritableThreadLocal<>();
    static final long NO_INPUT = -1;

    final Connection connection;
    final Map<String, Object> setup;
    final TopologyView view;
    final String component;
    final Object object;
    final Map<String, Object> conf;
    TopologyContext context;
    Emitter emitter;
    private final Worker worker;
    private final List<String> streams = new ArrayList<>();
    private final CountDownLatch ended = new CountDownLatch(1);
    private TaskMetrics metrics;
    private boolean isStarted;
    private volatile boolean isStopping, isClosing;
    private volatile Throwable uncaught;

    /** What a task is opened with, before it is known to be a spout or a bolt. */
    record Opening(Connection connection, Worker worker, Map<String, Object> setup, TopologyView view, String component,
            Object object) {}

    Task(Opening opening) {
        connection = opening.connection();
        worker = opening.worker();
        setup = opening.setup();
        view = opening.view();
        component = opening.component();
        object = opening.object();
        Map<String, Object> own = view.captured.object(component) == null && object instanceof IComponent declared
                ? declared.getComponentConfiguration() : view.captured.confOf(component);
        conf = worker.conf(own, setup);
        for (Object stream : Json.list(setup.get("streams"))) {
            List<String> fields = Json.list(Json.map(stream).get("fields"));
            streams.add(fields.isEmpty() ? null : view.addStream(component, (String) Json.map(stream).get("name"), fields));
        }
    }

    /** Makes the component's object, but runs none of its lifecycle. */
    static Task open(Connection connection, Worker worker, Map<String, Object> setup) throws Exception {
        TopologyView view = new TopologyView(worker.captured, setup);
        String id = view.stormName((String) setup.get("component"));
        ComponentObject captured = worker.captured.object(id);
        if (captured == null && !worker.captured.components().isEmpty()) {
            throw new Components.Mistake("its `captured` file has no component `" + id + "`; keep the id that it was saved with");
        }
        Object object = captured != null ? Components.restore(captured, seen -> { })
                : Components.create((String) setup.get("class"), Json.list(setup.get("args")));
        Opening opening = new Opening(connection, worker, setup, view, id, object);
        return Json.list(setup.get("inputs")).isEmpty() ? new SpoutTask(opening) : new BoltTask(opening);
    }

    /** Storm's {@code open} or {@code prepare}. */
    abstract void start();

    abstract void handle(int kind, ByteBuffer frame);

    /** Does the work that no frame brings about, and returns how many milliseconds to wait for one. */
    abstract long work();

    /** Storm's {@code close} or {@code cleanup}. */
    abstract void stop();

    /** The id of the input that is being executed. */
    long currentInput() {
        return NO_INPUT;
    }

    final void run() {
        CURRENT.set(this);
        try {
            serve();
        } catch (Throwable thrown) {
            crash(connection, currentInput(), thrown);
        } finally {
            try {
                finish();
            } catch (Throwable thrown) {
                LoggerFactory.getLogger(Task.class).warn("cannot close it: {}", describe(thrown));
            }
            ended.countDown();
        }
    }

    private void serve() throws Throwable {
        for (long wait = Long.MAX_VALUE; uncaught == null; ) {
            boolean wasStopping = isStopping;
            ByteBuffer frame;
            try {
                frame = connection.read(wasStopping ? 0 : wait);
            } catch (IOException closed) {
                return;
            }
            if (frame == null && wasStopping) {
                return;
            } else if (frame != null) {
                dispatch(frame.get(), frame);
            }
            wait = isStarted && !isStopping ? Math.min(work(), metrics.reportIfDue()) : Long.MAX_VALUE;
        }
        throw uncaught;
    }

    private void dispatch(int kind, ByteBuffer frame) {
        if (kind == Connection.START) {
            begin();
        } else {
            handle(kind, frame);
        }
        synchronized (connection) {
            if (kind != Connection.CREDIT && kind != Connection.SETTLED) {
                connection.begin(Connection.DONE);
            }
            connection.flush();
        }
    }

    private void begin() {
        worker.takeOver(Thread.currentThread().getName(), this);
        AtomicBoolean isPrepared = new AtomicBoolean();
        int task = view.componentToTasks.get(component).get(Json.number(setup.get("task")));
        metrics = new TaskMetrics(connection, worker);
        context = worker.context(this, task, metrics, isPrepared);
        emitter = new Emitter(connection, view, context, streams);
        for (String hook : Json.<String>list(conf.get(Config.TOPOLOGY_AUTO_TASK_HOOKS))) {
            context.addTaskHook(ReflectionUtils.<ITaskHook>newInstance(hook));
        }
        start();
        isStarted = true;
        isPrepared.set(true);
        metrics.begin(context);
    }

    final void finish() {
        if (isStarted) {
            isStarted = false;
            isClosing = true;
            metrics.end();
            context.getHooks().forEach(ITaskHook::cleanup);
            stop();
        }
    }

    /** Makes the task take the frames that have come, and then close its component. */
    final void requestStop() {
        isStopping = true;
        connection.wakeReader();
    }

    final void awaitEnd(long millis) {
        try {
            ended.await(millis, TimeUnit.MILLISECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Restarts the task, because a thread that it started has died. */
    final void failWith(Throwable thrown) {
        uncaught = thrown;
        connection.wakeReader();
    }

    /** The threads of a component that is closing often fail for that very reason. */
    final void report(Throwable error) {
        if (isClosing) {
            return;
        }
        synchronized (connection) {
            connection.begin(Connection.ERROR).putText(describe(error));
            connection.end();
        }
    }

    static void crash(Connection connection, long input, Throwable thrown) {
        synchronized (connection) {
            connection.begin(Connection.CRASH).putLong(input).putText(describe(thrown));
            connection.flush();
        }
    }

    /** The stack trace, without the frames from Gale's own code downwards. */
    static String describe(Throwable thrown) {
        if (thrown instanceof Components.Mistake) {
            return thrown.getMessage();
        }
        Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
        for (Throwable cause = thrown; cause != null && seen.add(cause); cause = cause.getCause()) {
            StackTraceElement[] frames = cause.getStackTrace();
            int end = frames.length;
            for (int at = frames.length - 1; at > 0 && (isOwn(frames[at]) || frames[at].getModuleName() != null); at--) {
                end = isOwn(frames[at]) ? at : end;
            }
            cause.setStackTrace(Arrays.copyOf(frames, end));
        }
        StringWriter text = new StringWriter();
        thrown.printStackTrace(new PrintWriter(text));
        return text.toString().strip().replace("\t", "    ");
    }

    private static boolean isOwn(StackTraceElement frame) {
        return frame.getClassName().startsWith("gale.jvm.");
    }

    /** A copy that user code may change. */
    final Map<String, Object> ownConf() {
        return new HashMap<>(conf);
    }
}
