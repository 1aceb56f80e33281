package example;

import java.io.IOException;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;

/**
 * Runs files of Flink SQL in this process, and prints the changelog of each query as JSON lines.
 *
 * <p>Each argument is a file that ends in ".sql", or else a query.
 */
public final class Follow {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  private Follow() {}

  public static void main(String[] args) throws IOException {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    TableEnvironment flink = TableEnvironment.create(localCluster());
    int queries = 0;
    for (String argument : args) {
      if (argument.endsWith(".sql")) {
        for (String statement : Files.readString(Path.of(argument)).split(";\n")) {
          flink.executeSql(statement);
        }
      } else {
        int query = queries++;
        TableResult result = flink.executeSql(argument);
        new Thread(() -> printChangelog(query, result)).start();
      }
    }
  }

  private static Configuration localCluster() {
    return Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "restart-strategy.type", "none",
        "rest.address", "127.0.0.1",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1"));
  }

  private static void printChangelog(int query, TableResult result) {
    Map<String, String> types = new LinkedHashMap<>();
    for (var column : result.getResolvedSchema().getColumns()) {
      types.put(column.getName(), column.getDataType().toString());
    }
    print(query, "types", types);
    result.collect().forEachRemaining(row -> print(query, row.getKind().shortString(), plain(row)));
  }

  private static void print(int query, String kind, Object value) {
    OUT.println(JSON.valueToTree(List.of(query, kind, value)).toString());
  }

  /** A value that JSON holds without loss. Dates, times and floats become their text. */
  private static Object plain(Object value) {
    if (value instanceof Row row) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (String name : row.getFieldNames(true)) {
        fields.put(name, plain(row.getField(name)));
      }
      return fields;
    }
    if (value instanceof Object[] items) {
      return Arrays.stream(items).map(Follow::plain).toList();
    }
    if (value instanceof byte[] bytes) {
      return Base64.getEncoder().encodeToString(bytes);
    }
    if (value instanceof BigDecimal number) {
      return number.toPlainString();
    }
    if (value == null || value instanceof Long || value instanceof Boolean) {
      return value;
    }
    return value.toString();
  }
}
