package gale.jvm;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** A buffer that grows as it is written. Numbers are big-endian. */
final class Bytes {
    private static final VarHandle INT = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);
    private static final VarHandle LONG = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

    private byte[] array = new byte[1 << 12];
    private int size;

    int size() {
        return size;
    }

    void truncate(int length) {
        size = length;
    }

    Bytes putByte(int value) {
        reserve(1);
        array[size++] = (byte) value;
        return this;
    }

    Bytes putShort(int value) {
        return putByte(value >> 8).putByte(value);
    }

    Bytes putInt(int value) {
        reserve(4);
        INT.set(array, size, value);
        size += 4;
        return this;
    }

    Bytes putLong(long value) {
        reserve(8);
        LONG.set(array, size, value);
        size += 8;
        return this;
    }

    Bytes put(byte[] bytes) {
        return put(bytes, bytes.length);
    }

    Bytes put(Bytes other) {
        return put(other.array, other.size);
    }

    /** Appends the text's length and then the text. */
    Bytes putText(String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        return putInt(bytes.length).put(bytes);
    }

    ByteBuffer view() {
        return ByteBuffer.wrap(array, 0, size);
    }

    private Bytes put(byte[] bytes, int length) {
        reserve(length);
        System.arraycopy(bytes, 0, array, size, length);
        size += length;
        return this;
    }

    private void reserve(int more) {
        if (size + more > array.length) {
            array = Arrays.copyOf(array, Math.max(size + more, 2 * array.length));
        }
    }
}
