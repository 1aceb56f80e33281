import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs one file of Flink SQL on a cluster inside this process, and waits for each statement to finish. */
public final class Load {
  private Load() {}

  public static void main(String[] args) throws Exception {
    // With one task, no CPU goes to moving rows between threads. The last checkpoint commits the last transaction.
    TableEnvironment flink = TableEnvironment.create(Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "execution.checkpointing.interval", "60s",
        "restart-strategy.type", "none",
        "rest.address", "127.0.0.1",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1")));
    for (String statement : Files.readString(Path.of(args[0])).split(";\n")) {
      flink.executeSql(statement).await();
    }
    System.exit(0);
  }
}
