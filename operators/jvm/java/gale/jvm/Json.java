package gale.jvm;

import java.util.List;
import java.util.Map;
import org.apache.storm.shade.net.minidev.json.JSONStyle;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.utils.Utils;

/** JSON by Storm's own library, and the casts that untyped maps and lists need. */
final class Json {
    private Json() {}

    static Map<String, Object> parse(String text) {
        return Utils.parseJson(text);
    }

    static String write(Object value) {
        return JSONValue.toJSONString(value, new JSONStyle(JSONStyle.FLAG_PROTECT_4WEB));
    }

    @SuppressWarnings("unchecked")
    static Map<String, Object> map(Object value) {
        return value == null ? Map.of() : (Map<String, Object>) value;
    }

    @SuppressWarnings("unchecked")
    static <T> List<T> list(Object value) {
        return value == null ? List.of() : (List<T>) value;
    }

    static int number(Object value) {
        return ((Number) value).intValue();
    }
}
