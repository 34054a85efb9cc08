import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.function.LongSupplier;

/** What a job tells the race, in files of its folder. */
final class Progress {
    private Progress() {}

    /** Ten times a second, adds the time and how many input records are done. */
    static void follow(String folder, LongSupplier done) {
        Thread thread = new Thread(() -> {
            try {
                while (true) {
                    append(folder, "progress", System.currentTimeMillis() + " " + done.getAsLong());
                    Thread.sleep(100);
                }
            } catch (InterruptedException stopped) {
                Thread.currentThread().interrupt();
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    static void append(String folder, String name, String line) {
        try {
            Files.writeString(Path.of(folder, name), line + "\n",
                    StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
