import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Usage: BROKER TOPIC FILE. Sends one record for each line of the file, with the line as its key. */
class ProduceKeys {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (var key : Files.readAllLines(Path.of(arguments[2]))) {
                producer.send(new ProducerRecord<>(arguments[1], key, ""));
            }
        }
    }
}
