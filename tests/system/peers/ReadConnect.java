import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.util.Date;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads messages, given in hexadecimal, as a sink would. Prints each field's type and value. */
class ReadConnect {
    public static void main(String[] messages) throws Exception {
        var json = JsonMapper.builder().enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", "true"), false);
        for (var message : messages) {
            var record = (Struct) converter.toConnectData("", HexFormat.of().parseHex(message)).value();
            record.validate();
            var fields = new LinkedHashMap<String, String>();
            for (var field : record.schema().fields()) {
                var name = field.schema().name();
                var type = name == null ? field.schema().type().getName() : name.replaceAll(".*\\.", "");
                fields.put(field.name(), type + " " + shown(record.get(field)));
            }
            System.out.println(json.writeValueAsString(fields));
        }
    }

    static Object shown(Object value) {
        if (value instanceof Date date) {
            return date.toInstant();
        }
        return value instanceof Map<?, ?> map ? new TreeMap<>(map) : value;
    }
}
