package bolts;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.tuple.Tuple;
import org.junit.jupiter.api.Test;

class SplitTest {
    @Test
    void aLineIsSplitAtAnyWhiteSpace() {
        List<Object> words = new ArrayList<>();
        new Split().execute(tupleOf(" to be\tor "), new BasicOutputCollector(null) {
            @Override
            public List<Integer> emit(List<Object> values) {
                words.addAll(values);
                return List.of();
            }
        });
        assertEquals(List.of("to", "be", "or"), words);
    }

    /** A tuple that has this value in whichever field is asked for. */
    private static Tuple tupleOf(Object value) {
        Class<?>[] types = {Tuple.class};
        return (Tuple) Proxy.newProxyInstance(Tuple.class.getClassLoader(), types, (tuple, method, args) -> value);
    }
}
