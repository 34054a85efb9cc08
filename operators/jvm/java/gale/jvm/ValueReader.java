package gale.jvm;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Decodes Gale's MessagePack, which the worker has checked. See {@link ValueWriter}. */
final class ValueReader {
    static final int TIME = 1, DECIMAL = 2;

    /** For values that did not come from Java. Each int is a Long, and bytes are only ever bytes. */
    static final ValueReader PLAIN = new ValueReader(null, true);

    private final Opaque opaque;
    /** As in {@link ValueWriter}. A map may then have been of any class, so its order is kept. */
    private final boolean isPortable;

    ValueReader(Opaque opaque, boolean isPortable) {
        this.opaque = opaque;
        this.isPortable = isPortable;
    }

    Object read(ByteBuffer in) {
        int tag = in.get() & 0xff;
        if (tag >= 0xa0 && tag < 0xc0) {
            return text(in, tag & 0x1f);
        } else if (tag < 0x80 || tag >= 0xe0) {
            return (long) (byte) tag;
        } else if (tag < 0xa0) {
            return tag < 0x90 ? map(in, tag & 0xf) : list(in, tag & 0xf);
        }
        Object value = switch (tag) {
            case 0xc0 -> null;
            case 0xc2, 0xc3 -> Boolean.valueOf(tag == 0xc3);
            case 0xc4, 0xc5, 0xc6 -> bytes(in, length(in, tag - 0xc4));
            case 0xc7, 0xc8 -> {
                int length = length(in, tag - 0xc7);
                in.get();
                yield new BigDecimal(text(in, length));
            }
            case 0xca -> Float.valueOf(in.getFloat());
            case 0xcb -> Double.valueOf(in.getDouble());
            case 0xcc, 0xcd, 0xce -> Long.valueOf(Integer.toUnsignedLong(length(in, tag - 0xcc)));
            case 0xcf, 0xd3 -> Long.valueOf(in.getLong());
            case 0xd0 -> Byte.valueOf(in.get());
            case 0xd1 -> Short.valueOf(in.getShort());
            case 0xd2 -> Integer.valueOf(in.getInt());
            case 0xd7 -> {
                in.get();
                yield Instant.EPOCH.plus(in.getLong(), ChronoUnit.MICROS);
            }
            case 0xd9, 0xda, 0xdb -> text(in, length(in, tag - 0xd9));
            case 0xdc, 0xdd -> list(in, length(in, tag - 0xdb));
            case 0xde, 0xdf -> map(in, length(in, tag - 0xdd));
            default -> throw new IllegalArgumentException("no value starts with the byte " + tag);
        };
        if (opaque == null && tag >= 0xd0 && tag <= 0xd2) {
            return ((Number) value).longValue();
        }
        return opaque == null && value instanceof Float number ? Double.valueOf(number) : value;
    }

    List<Object> readList(ByteBuffer in) {
        int tag = in.get() & 0xff;
        return list(in, tag < 0xa0 ? tag & 0xf : length(in, tag - 0xdb));
    }

    private List<Object> list(ByteBuffer in, int size) {
        List<Object> list = new ArrayList<>(size);
        for (int at = 0; at < size; at++) {
            list.add(read(in));
        }
        return list;
    }

    private Map<Object, Object> map(ByteBuffer in, int size) {
        Map<Object, Object> map = isPortable ? new LinkedHashMap<>() : new HashMap<>();
        for (int at = 0; at < size; at++) {
            map.put(read(in), read(in));
        }
        return map;
    }

    private Object bytes(ByteBuffer in, int length) {
        byte[] bytes = new byte[length];
        in.get(bytes);
        return opaque != null && Opaque.isMarked(bytes) ? opaque.decode(bytes) : bytes;
    }

    private static String text(ByteBuffer in, int length) {
        String text = new String(in.array(), in.arrayOffset() + in.position(), length, StandardCharsets.UTF_8);
        in.position(in.position() + length);
        return text;
    }

    /** An unsigned number of {@code 1 << width} bytes. */
    private static int length(ByteBuffer in, int width) {
        return width == 0 ? in.get() & 0xff : width == 1 ? in.getShort() & 0xffff : in.getInt();
    }
}
