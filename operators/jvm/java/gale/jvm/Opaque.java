package gale.jvm;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import com.esotericsoftware.kryo.util.DefaultInstantiatorStrategy;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.storm.Config;
import org.apache.storm.serialization.DefaultKryoFactory;
import org.apache.storm.serialization.SerializationFactory;
import org.objenesis.strategy.StdInstantiatorStrategy;

/**
 * Java values that Gale has no type for, as marked bytes. An instance is for one thread at a time.
 *
 * <p>Storm serializes only between workers, so a program that has only ever had one worker may emit
 * classes that Kryo has not been told of. Gale always serializes, and so has two more ways to try.
 */
final class Opaque {
    private static final byte[] MARK = {0, 'j', 'a', 'v', 'a', (byte) 0xff};
    /** The byte after the mark. */
    private static final int REGISTERED = 0, SERIALIZABLE = 1, BY_FIELDS = 2;

    private final Map<String, Object> conf;
    private final Kryo[] kryos = new Kryo[BY_FIELDS + 1];
    /** The first way that has worked for each class. */
    private final Map<Class<?>, Integer> ways = new HashMap<>();
    private final Output output = new Output(1 << 10, -1);

    /** Kryo writes a registered class as a number, which means the same only under the same registrations. */
    private final int registrations;

    Opaque(Map<String, Object> conf) {
        this.conf = conf;
        registrations = Stream.of(Config.TOPOLOGY_KRYO_REGISTER, Config.TOPOLOGY_KRYO_DECORATORS)
                .map(key -> conf.get(key) == null ? List.of() : conf.get(key)).toList().hashCode();
    }

    static boolean isMarked(byte[] bytes) {
        return bytes.length > MARK.length && Arrays.equals(bytes, 0, MARK.length, MARK, 0, MARK.length);
    }

    byte[] encode(Object value) {
        RuntimeException failure = new IllegalArgumentException("cannot serialize a " + value.getClass().getName()
                + "; register it, or a serializer for it, with Config.registerSerialization");
        int first = ways.getOrDefault(value.getClass(), REGISTERED);
        for (int tries = 0; tries <= BY_FIELDS; tries++) {
            int way = (first + tries) % (BY_FIELDS + 1);
            output.reset();
            output.writeBytes(MARK);
            output.writeByte(way);
            output.writeInt(registrations);
            try {
                if (way == SERIALIZABLE) {
                    ObjectOutputStream objects = new ObjectOutputStream(output);
                    objects.writeObject(value);
                    objects.flush();
                } else {
                    kryo(way).writeClassAndObject(output, value);
                }
                ways.putIfAbsent(value.getClass(), way);
                return output.toBytes();
            } catch (IOException | RuntimeException | StackOverflowError refusal) {
                failure.addSuppressed(refusal);
            }
        }
        throw failure;
    }

    Object decode(byte[] bytes) {
        Input input = new Input(bytes);
        input.setPosition(MARK.length);
        int way = input.readByte();
        if (input.readInt() != registrations && way != SERIALIZABLE) {
            throw new Components.Mistake("a value was written under another `topology.kryo.register`; "
                    + "give its sender and its reader the same one");
        }
        try {
            return way == SERIALIZABLE ? new ObjectInputStream(input).readObject() : kryo(way).readClassAndObject(input);
        } catch (IOException | ClassNotFoundException cause) {
            throw new IllegalArgumentException("cannot deserialize a value", cause);
        }
    }

    private Kryo kryo(int way) {
        if (kryos[way] == null) {
            Map<String, Object> own = new HashMap<>(conf);
            own.put(Config.TOPOLOGY_FALL_BACK_ON_JAVA_SERIALIZATION, false);
            kryos[way] = SerializationFactory.getKryo(own);
            kryos[way].setInstantiatorStrategy(new DefaultInstantiatorStrategy(new StdInstantiatorStrategy()));
            if (way == BY_FIELDS) {
                kryos[way].setRegistrationRequired(false);
                kryos[way].setReferences(true);
                if (kryos[way] instanceof DefaultKryoFactory.KryoSerializableDefault storms) {
                    storms.overrideDefault(false);
                }
            }
        }
        return kryos[way];
    }
}
