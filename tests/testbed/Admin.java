import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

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
            // delete TOPIC
            case "delete" -> admin.deleteTopics(List.of(words[1])).all().get();
            // config TOPIC [KEY=VALUE | KEY].., where a key alone goes back to its default
            case "config" -> {
                var changes = new ArrayList<AlterConfigOp>();
                for (String word : List.of(words).subList(2, words.length)) {
                    String[] pair = word.split("=");
                    var type = pair.length == 2 ? AlterConfigOp.OpType.SET : AlterConfigOp.OpType.DELETE;
                    changes.add(new AlterConfigOp(new ConfigEntry(pair[0], pair[pair.length - 1]), type));
                }
                var topic = new ConfigResource(ConfigResource.Type.TOPIC, words[1]);
                admin.incrementalAlterConfigs(Map.of(topic, changes)).all().get();
            }
            // deny TOPIC OPERATION, such as WRITE, to the user of the secure port
            case "deny" -> {
                var rest = rule(words[1], "ALL", AclPermissionType.ALLOW);
                admin.createAcls(List.of(rest, rule(words[1], words[2], AclPermissionType.DENY))).all().get();
            }
            // allow TOPIC OPERATION, which undoes `deny`
            case "allow" -> {
                var denial = rule(words[1], words[2], AclPermissionType.DENY);
                admin.deleteAcls(List.of(denial.toFilter())).all().get();
            }
            // forget PREFIX, which deletes the groups that begin so, as their expiry would
            case "forget" -> {
                var groups = admin.listGroups().all().get().stream().map(group -> group.groupId());
                admin.deleteConsumerGroups(groups.filter(id -> id.startsWith(words[1])).toList()).all().get();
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

    static AclBinding rule(String topic, String operation, AclPermissionType permission) {
        var entry = new AccessControlEntry("User:gale", "*", AclOperation.valueOf(operation), permission);
        return new AclBinding(new ResourcePattern(ResourceType.TOPIC, topic, PatternType.LITERAL), entry);
    }
}
