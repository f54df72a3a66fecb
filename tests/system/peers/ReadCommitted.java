import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Usage: ReadCommitted BROKERS TOPIC...
 *
 * <p>Prints each committed record as "TOPIC PARTITION KEY VALUE HEADER=VALUE...", by topic and
 * partition. Bytes are in hexadecimal, and a missing key is "-".
 */
public class ReadCommitted {
    public static void main(String[] args) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0],
                "isolation.level", "read_committed",
                "auto.offset.reset", "none",
                "fetch.max.wait.ms", 10);
        var bytes = new ByteArrayDeserializer();
        var output = new StringBuilder();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            for (var topic : List.of(args).subList(1, args.length)) {
                int partitions = consumer.partitionsFor(topic).size();
                for (int number = 0; number < partitions; number++) {
                    var partition = new TopicPartition(topic, number);
                    consumer.assign(List.of(partition));
                    consumer.seek(partition, 0);
                    long end = consumer.endOffsets(List.of(partition)).get(partition);
                    while (consumer.position(partition) < end) {
                        consumer.poll(Duration.ofMillis(50)).forEach(record -> output.append(line(record)));
                    }
                }
            }
        }
        System.out.print(output);
    }

    static String line(ConsumerRecord<byte[], byte[]> record) {
        var words = new ArrayList<>(
                List.of(record.topic(), "" + record.partition(), hex(record.key()), hex(record.value())));
        var headers = new TreeMap<String, String>();
        record.headers().forEach(header -> headers.put(header.key(), hex(header.value())));
        headers.forEach((name, value) -> words.add(name + "=" + value));
        return String.join(" ", words) + "\n";
    }

    static String hex(byte[] bytes) {
        return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
    }
}
