package gale.jvm;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.storm.Thrift;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.topology.BaseStatefulBoltExecutor;
import org.apache.storm.topology.BasicBoltExecutor;
import org.apache.storm.topology.IBasicBolt;
import org.apache.storm.topology.IStatefulComponent;
import org.apache.storm.topology.IWindowedBolt;
import org.apache.storm.topology.WindowedBoltExecutor;
import org.apache.storm.tuple.Fields;

/** Makes the objects of spouts, bolts and groupings. */
final class Components {
    private Components() {}

    /** A mistake in a topology, whose message needs no stack trace. */
    static final class Mistake extends RuntimeException {
        private static final long serialVersionUID = 1;

        Mistake(String message) {
            super(message);
        }
    }

    /** Restores a captured component, and shows {@code seen} every object inside it. */
    static Object restore(ComponentObject object, Consumer<Object> seen) throws IOException, ClassNotFoundException {
        if (object.is_set_java_object()) {
            return Thrift.instantiateJavaObject(object.get_java_object());
        } else if (!object.is_set_serialized_java()) {
            throw new Mistake("Gale does not run a ShellComponent that has no Java class; use `shell` in a topology file");
        }
        return new ObjectInputStream(new ByteArrayInputStream(object.get_serialized_java())) {
            {
                enableResolveObject(true);
            }

            @Override
            protected Object resolveObject(Object read) {
                seen.accept(read);
                return read;
            }
        }.readObject();
    }

    /** Makes a component of a topology file, and wraps it as {@code TopologyBuilder} would. */
    static Object create(String className, List<Object> args) throws ReflectiveOperationException {
        Object made = construct(className, args);
        if (made instanceof IStatefulComponent || made instanceof BaseStatefulBoltExecutor) {
            throw new Mistake("`" + className + "` is a stateful bolt, which needs the checkpoint spout that "
                    + "TopologyBuilder adds; submit it from a `main` with `gale jar`");
        } else if (made instanceof IWindowedBolt bolt) {
            return new WindowedBoltExecutor(bolt);
        }
        return made instanceof IBasicBolt bolt ? new BasicBoltExecutor(bolt) : made;
    }

    /** Calls the first public constructor that the arguments fit. */
    static Object construct(String className, List<Object> args) throws ReflectiveOperationException {
        Constructor<?>[] all = find(className).getConstructors();
        Arrays.sort(all, (one, other) -> one.toString().compareTo(other.toString()));
        for (Constructor<?> constructor : all) {
            Class<?>[] types = constructor.getParameterTypes();
            Object[] values = new Object[args.size()];
            try {
                for (int at = 0; at < values.length && types.length == values.length; at++) {
                    values[at] = convert(args.get(at), types[at]);
                }
                return constructor.newInstance(values);
            } catch (IllegalArgumentException | ArithmeticException misfit) {
                continue;
            } catch (InvocationTargetException thrown) {
                throw new IllegalStateException("the constructor of " + className + " failed", thrown.getCause());
            }
        }
        String known = Arrays.stream(all).map(it -> Arrays.stream(it.getParameterTypes()).map(Class::getSimpleName)
                .collect(Collectors.joining(", ", "(", ")"))).collect(Collectors.joining(", "));
        throw new Mistake("`" + className + "` has no public constructor for the `args` " + args
                + (known.isEmpty() ? "" : "; its constructors take " + known));
    }

    /** Finds a class, whether a nested one is written with a dot or with a dollar sign. */
    private static Class<?> find(String className) {
        for (String name = className; ; ) {
            try {
                return Class.forName(name);
            } catch (ClassNotFoundException missing) {
                int dot = name.lastIndexOf('.');
                if (dot < 0) {
                    throw new Mistake("there is no class `" + className + "` in its `jar`");
                }
                name = name.substring(0, dot) + "$" + name.substring(dot + 1);
            }
        }
    }

    private static Object convert(Object value, Class<?> type) {
        if (value instanceof Long number && (type == int.class || type == Integer.class)) {
            return Math.toIntExact(number);
        } else if (value instanceof Number number && (type == double.class || type == Double.class)) {
            return number.doubleValue();
        } else if (value instanceof Number number && (type == float.class || type == Float.class)) {
            return number.floatValue();
        } else if (value instanceof String name && type.isEnum()) {
            return Arrays.stream(type.getEnumConstants()).filter(it -> ((Enum<?>) it).name().equals(name)).findFirst()
                    .orElseThrow(IllegalArgumentException::new);
        } else if (value instanceof List<?> names && type == Fields.class) {
            return new Fields(names.stream().map(String::valueOf).toList());
        } else if (value instanceof List<?> items && type.isArray()) {
            Object array = Array.newInstance(type.getComponentType(), items.size());
            for (int at = 0; at < items.size(); at++) {
                Array.set(array, at, convert(items.get(at), type.getComponentType()));
            }
            return array;
        }
        return value;
    }
}
