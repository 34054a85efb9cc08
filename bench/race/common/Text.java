import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;

/** The input and the output, as Gale's examples read and write them. */
final class Text {
    private Text() {}

    /** The peers keep the input in memory, so they pay nothing for reading it. */
    static String[] lines(String path) {
        try {
            String text = Files.readString(Path.of(path));
            return text.substring(text.startsWith("\ufeff") ? 1 : 0).lines().toArray(String[]::new);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Splits at Unicode's white space, with no regular expression and no array. */
    static void eachWord(String line, Consumer<String> take) {
        int start = 0;
        for (int at = 0; at <= line.length(); at++) {
            if (at == line.length() || isSpace(line.charAt(at))) {
                if (at > start) {
                    take.accept(line.substring(start, at));
                }
                start = at + 1;
            }
        }
    }

    static String total(String word, long count) {
        StringBuilder json = new StringBuilder("{\"word\":\"");
        for (int at = 0; at < word.length(); at++) {
            char next = word.charAt(at);
            if (next < ' ' || next == '"' || next == '\\') {
                json.append(String.format("\\u%04x", (int) next));
            } else {
                json.append(next);
            }
        }
        return json.append("\",\"count\":").append(count).append('}').toString();
    }

    private static boolean isSpace(char next) {
        if (next < 0x80) {
            return next == ' ' || (next >= '\t' && next <= '\r');
        }
        return next == 0x85 || Character.isSpaceChar(next);
    }
}
