package gale.jvm;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;

/**
 * One task's socket to its worker. The protocol is described in {@code operators/jvm/src/protocol.rs}.
 *
 * <p>Only the task's thread reads. Any thread may write a record, between {@link #begin} and
 * {@link #end}, while it holds this object's monitor. Records leave in batches, and a thread of the
 * connection's own sends those that would otherwise wait for user code that sleeps.
 */
final class Connection {
    static final int OPEN = 0, START = 1, PROCESS = 2, TICK = 3, SYNC = 4, FINISH = 5;
    static final int CREDIT = 6, SETTLED = 7, DEACTIVATE = 8;
    static final int EMIT = 0, ACK = 1, FAIL = 2, EXTEND = 3, DONE = 4, CRASH = 5;
    static final int ERROR = 6, METRICS = 7, REPLY = 8;

    private static final int FRAME_BYTES = 64 << 10;
    /** How long a record waits for others, if the task's thread wrote it, and if another did. */
    private static final long OWN_WAIT_NANOS = 20_000_000, OTHER_WAIT_NANOS = 500_000;

    private final SocketChannel socket;
    private final Selector readable = Selector.open(), writable = Selector.open();
    private final Thread owner = Thread.currentThread();
    private ByteBuffer received = ByteBuffer.allocate(FRAME_BYTES).flip();
    private final Bytes records = new Bytes();
    /** When the waiting records must leave. */
    private long due;
    private boolean isHurried, isFlusherAsleep, isClosed;

    Connection(SocketChannel socket) throws IOException {
        this.socket = socket;
        socket.configureBlocking(false);
        socket.register(readable, SelectionKey.OP_READ);
        socket.register(writable, SelectionKey.OP_WRITE);
        Thread flusher = new Thread(this::flushWhenDue, "gale-flusher");
        flusher.setDaemon(true);
        flusher.start();
    }

    /** The next frame, or null if none comes in time. The frame is valid until the next call. */
    ByteBuffer read(long millis) throws IOException {
        for (boolean hasWaited = millis == 0; !hasFrame(); ) {
            received.compact();
            if (!received.hasRemaining()) {
                received = ByteBuffer.allocate(2 * received.capacity()).put(received.flip());
            }
            int count = socket.read(received);
            received.flip();
            if (count < 0) {
                throw new EOFException();
            } else if (count == 0 && hasWaited) {
                return null;
            } else if (count == 0) {
                // An interrupt that user code has left set would turn each wait into a spin.
                Thread.interrupted();
                readable.select(key -> { }, millis);
                hasWaited = true;
            }
        }
        int length = received.getInt();
        ByteBuffer frame = received.slice(received.position(), length);
        received.position(received.position() + length);
        return frame;
    }

    private boolean hasFrame() {
        return received.remaining() >= 4 && received.remaining() - 4 >= received.getInt(received.position());
    }

    /** Makes a waiting {@link #read} return. */
    void wakeReader() {
        readable.wakeup();
    }

    Bytes begin(int kind) {
        if (records.size() == 0) {
            due = System.nanoTime() + OWN_WAIT_NANOS;
        }
        return records.putByte(kind);
    }

    void end() {
        if (records.size() >= FRAME_BYTES) {
            flush();
        } else if (!isHurried && Thread.currentThread() != owner) {
            due = System.nanoTime() + OTHER_WAIT_NANOS;
            isHurried = true;
            notifyAll();
        } else if (isFlusherAsleep) {
            isFlusherAsleep = false;
            notifyAll();
        }
    }

    /** Sends the waiting records. This blocks while the worker does not read, which is back-pressure. */
    synchronized void flush() {
        if (records.size() > 0 && !isClosed) {
            ByteBuffer[] frame = {ByteBuffer.allocate(4).putInt(0, records.size()), records.view()};
            boolean wasInterrupted = false;
            try {
                for (socket.write(frame); frame[1].hasRemaining(); socket.write(frame)) {
                    wasInterrupted |= Thread.interrupted();
                    writable.select(key -> { });
                }
            } catch (IOException | ClosedSelectorException gone) {
                // The task's thread learns of this at its next read.
                isClosed = true;
            }
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
        records.truncate(0);
        isHurried = false;
    }

    void close() {
        try (socket; readable; writable) {
            // Closing the selector frees a writer that holds the monitor.
            writable.wakeup();
        } catch (IOException ignored) {
            // There is nothing more to send or to read.
        }
        synchronized (this) {
            isClosed = true;
            notifyAll();
        }
    }

    /** A busy task sends its own records, so this thread sleeps for good only after a quiet spell. */
    private synchronized void flushWhenDue() {
        try {
            while (!isClosed) {
                long left = due - System.nanoTime();
                if (left > 0) {
                    wait(left / 1_000_000, (int) (left % 1_000_000));
                } else if (records.size() > 0) {
                    flush();
                } else {
                    isFlusherAsleep = true;
                    wait();
                }
            }
        } catch (InterruptedException ignored) {
            // Nothing interrupts this thread.
        }
    }
}
