import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.shade.org.yaml.snakeyaml.Yaml;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;

/** Submits one job. Each argument is KEY=VALUE: one of Storm's settings, or one of the job's. */
public final class Submit {
    private Submit() {}

    public static void main(String[] args) throws Exception {
        Config conf = new Config();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            conf.put(pair[0], new Yaml().load(pair[1]));
        }
        TopologyBuilder job = switch ((String) conf.get("job")) {
            case "word-count", "python" -> wordCount(conf);
            case "pass-through" -> passThrough(conf);
            case "numbers" -> numbers();
            default -> throw new IllegalArgumentException("no such job: " + conf.get("job"));
        };
        StormSubmitter.submitTopology("race", conf, job.createTopology());
    }

    private static TopologyBuilder wordCount(Map<String, Object> conf) {
        int tasks = (Integer) conf.get("tasks");
        TopologyBuilder job = new TopologyBuilder();
        job.setSpout("lines", new Lines());
        (conf.get("job").equals("python")
                ? job.setBolt("split", new Bolts.PythonSplit((String) conf.get("python")), tasks)
                : job.setBolt("split", new Bolts.Split(), tasks)).localOrShuffleGrouping("lines");
        job.setBolt("count", new Bolts.Count(), tasks).fieldsGrouping("split", new Fields("word"));
        job.setBolt("save", new Bolts.Save()).globalGrouping("count");
        return job;
    }

    private static TopologyBuilder passThrough(Map<String, Object> conf) {
        TopologyBuilder job = new TopologyBuilder();
        job.setSpout("pass0", new Lines());
        for (int step = 1; step <= 4; step++) {
            job.setBolt("pass" + step, new Bolts.Pass(), (Integer) conf.get("tasks"))
                    .localOrShuffleGrouping("pass" + (step - 1));
        }
        job.setBolt("count", new Bolts.CountEndings()).globalGrouping("pass4");
        job.setBolt("save", new Bolts.Save()).globalGrouping("count");
        return job;
    }

    private static TopologyBuilder numbers() {
        TopologyBuilder job = new TopologyBuilder();
        job.setSpout("numbers", new Numbers(), 2);
        job.setBolt("pass", new Bolts.Pass(), 2).setNumTasks(6).shuffleGrouping("numbers");
        job.setBolt("save", new Bolts.SaveNumbers(), 2).fieldsGrouping("pass", new Fields("line"));
        return job;
    }
}
