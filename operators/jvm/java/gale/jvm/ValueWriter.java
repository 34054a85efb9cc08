package gale.jvm;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Encodes Java values as Gale's MessagePack.
 *
 * <p>Each kind of integer has a width of its own, so a Java reader gets the class that was emitted,
 * and any other reader sees an int. A value that Gale has no type for travels as {@link Opaque} bytes.
 */
final class ValueWriter {
    /** Deeper values are opaque, which also ends a walk round a value that contains itself. */
    private static final int MAX_DEPTH = 32;
    private static final int MAX_DECIMAL_DIGITS = 38;
    private static final long MAX_SECONDS = 253_402_300_799L;

    private final Opaque opaque;
    /** Whether a reader is not Java, and so needs every list and map as one of Gale's. */
    private final boolean isPortable;

    ValueWriter(Opaque opaque, boolean isPortable) {
        this.opaque = opaque;
        this.isPortable = isPortable;
    }

    void writeRow(List<Object> values, Bytes out) {
        if (values.isEmpty()) {
            // Each of Gale's streams has a field.
            out.putByte(0x91).putByte(0xc0);
        } else {
            writeList(values, out, 0);
        }
    }

    private void write(Object value, Bytes out, int depth) {
        if (value instanceof String text) {
            writeText(text, out);
        } else if (value instanceof Long number) {
            out.putByte(0xd3).putLong(number);
        } else if (value instanceof Integer number) {
            out.putByte(0xd2).putInt(number);
        } else if (value == null) {
            out.putByte(0xc0);
        } else if (value instanceof Double number) {
            out.putByte(0xcb).putLong(Double.doubleToRawLongBits(number));
        } else if (value instanceof Boolean flag) {
            out.putByte(flag ? 0xc3 : 0xc2);
        } else if (value instanceof Float number) {
            out.putByte(0xca).putInt(Float.floatToRawIntBits(number));
        } else if (value instanceof Short number) {
            out.putByte(0xd1).putShort(number);
        } else if (value instanceof Byte number) {
            out.putByte(0xd0).putByte(number);
        } else if (value instanceof byte[] bytes && !Opaque.isMarked(bytes)) {
            writeBytes(bytes, out);
        } else if (value instanceof BigDecimal number && isDecimal(number)) {
            byte[] digits = number.toPlainString().getBytes(StandardCharsets.US_ASCII);
            out.putByte(0xc7).putByte(digits.length).putByte(ValueReader.DECIMAL).put(digits);
        } else if (value instanceof Instant time && isTime(time)) {
            long micros = time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
            out.putByte(0xd7).putByte(ValueReader.TIME).putLong(micros);
        } else if (value instanceof List<?> list && depth < MAX_DEPTH && fits(list, ArrayList.class)) {
            writeList(list, out, depth);
        } else if (value instanceof Map<?, ?> map && depth < MAX_DEPTH && fits(map, HashMap.class)
                && map.keySet().stream().allMatch(key -> key instanceof String text && isWellFormed(text))) {
            writeLength(0x80, 0xde, map.size(), out);
            for (Map.Entry<?, ?> entry : map.entrySet()) {
                writeText((String) entry.getKey(), out);
                write(entry.getValue(), out, depth + 1);
            }
        } else {
            writeBytes(opaque.encode(value), out);
        }
    }

    private boolean fits(Object collection, Class<?> decodedAs) {
        return isPortable || collection.getClass() == decodedAs;
    }

    private boolean isDecimal(BigDecimal number) {
        boolean isShort = number.precision() <= MAX_DECIMAL_DIGITS && Math.abs(number.scale()) <= MAX_DECIMAL_DIGITS;
        return isShort && (isPortable || number.scale() >= 0);
    }

    private boolean isTime(Instant time) {
        return Math.abs(time.getEpochSecond()) <= MAX_SECONDS && (isPortable || time.getNano() % 1000 == 0);
    }

    private void writeList(List<?> list, Bytes out, int depth) {
        writeLength(0x90, 0xdc, list.size(), out);
        for (Object item : list) {
            write(item, out, depth + 1);
        }
    }

    private void writeText(String text, Bytes out) {
        // Half of a surrogate pair has no UTF-8, and would come back as a question mark.
        if (!isWellFormed(text)) {
            writeBytes(opaque.encode(text), out);
            return;
        }
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        if (bytes.length < 32) {
            out.putByte(0xa0 | bytes.length);
        } else {
            out.putByte(0xdb).putInt(bytes.length);
        }
        out.put(bytes);
    }

    private static boolean isWellFormed(String text) {
        for (int at = 0; at < text.length(); at++) {
            if (Character.isSurrogate(text.charAt(at)) && Character.isBmpCodePoint(text.codePointAt(at++))) {
                return false;
            }
        }
        return true;
    }

    private static void writeBytes(byte[] bytes, Bytes out) {
        out.putByte(0xc6).putInt(bytes.length).put(bytes);
    }

    private static void writeLength(int shortTag, int longTag, int length, Bytes out) {
        if (length < 16) {
            out.putByte(shortTag | length);
        } else {
            out.putByte(longTag + 1).putInt(length);
        }
    }
}
