import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;

/** What kcat cannot do. The first argument is the broker, and each of the others an order. */
class Admin {
    public static void main(String[] args) throws Exception {
        try (var admin = AdminClient.create(Map.of("bootstrap.servers", args[0]))) {
            for (String order : List.of(args).subList(1, args.length)) {
                carryOut(admin, order.split(" "));
            }
        }
    }

    static void carryOut(AdminClient admin, String[] words) throws Exception {
        switch (words[0]) {
            // create TOPIC PARTITIONS [KEY=VALUE]..
            case "create" -> {
                var config = new HashMap<String, String>();
                for (String pair : List.of(words).subList(3, words.length)) {
                    config.put(pair.split("=")[0], pair.split("=")[1]);
                }
                var topic = new NewTopic(words[1], Integer.parseInt(words[2]), (short) 1);
                admin.createTopics(List.of(topic.configs(config))).all().get();
            }
            // grow TOPIC PARTITIONS
            case "grow" -> {
                var count = NewPartitions.increaseTo(Integer.parseInt(words[2]));
                admin.createPartitions(Map.of(words[1], count)).all().get();
            }
            // trim TOPIC OFFSET, in partition 0
            case "trim" -> {
                var before = RecordsToDelete.beforeOffset(Long.parseLong(words[2]));
                admin.deleteRecords(Map.of(new TopicPartition(words[1], 0), before)).all().get();
            }
            // offsets GROUP
            case "offsets" -> {
                var lines = new TreeSet<String>();
                var offsets = admin.listConsumerGroupOffsets(words[1]).partitionsToOffsetAndMetadata();
                offsets.get().forEach((partition, at) -> lines.add(partition + " " + at.offset()));
                lines.forEach(System.out::println);
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
    }
}
