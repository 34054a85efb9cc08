package bolts;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeSet;
import org.apache.storm.Config;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.TupleUtils;

/** Counts words, and emits the totals that have changed on each tick. The end of the input brings a last tick. */
public class Count extends BaseBasicBolt {
    private static final long serialVersionUID = 1;

    private final HashMap<String, Long> totals = new HashMap<>();
    private final TreeSet<String> changed = new TreeSet<>();

    @Override
    public void execute(Tuple input, BasicOutputCollector out) {
        if (TupleUtils.isTick(input)) {
            changed.forEach(word -> out.emit(new Values(word, totals.get(word))));
            changed.clear();
        } else {
            String word = input.getStringByField("word");
            totals.merge(word, 1L, Long::sum);
            changed.add(word);
        }
    }

    @Override
    public Map<String, Object> getComponentConfiguration() {
        return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("word", "count"));
    }
}
