import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.management.ManagementFactory;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import javax.management.AttributeNotFoundException;
import javax.management.InstanceNotFoundException;
import javax.management.ObjectName;
import javax.management.RuntimeMBeanException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileUtil;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.types.Types;
import org.apache.kafka.connect.cli.ConnectStandalone;

/** The shop workload's events table through the Iceberg sink on Kafka Connect. rivals.go gives the arguments and output. */
public class Iceberg {
  static final int TASKS = Runtime.getRuntime().availableProcessors();
  static final String[] COLUMNS = ("id long,ts timestamptz,type string,service string,user_id long,country string,session string,"
      + "url string,agent string,status int,latency_ms double,message string,items string").split(",");

  static String broker;
  static Path folder;
  static URI connectors;

  public static void main(String[] args) {
    try {
      broker = args[0];
      folder = Path.of(args[1]);
      connectors = new ConnectStandalone().startConnect(worker()).rest().serverUrl().resolve("/connectors/");
      for (int i = 3; i < args.length; i++) {
        String[] pass = args[i].split(":");
        drain("pass" + System.currentTimeMillis(), pass[0], Long.parseLong(pass[1]));
      }
      Runtime.getRuntime().halt(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1); // Connect's threads would keep the JVM alive
    }
  }

  static Map<String, String> worker() {
    return settings("""
        bootstrap.servers=%s
        listeners=http://127.0.0.1:0
        plugin.discovery=service_load
        offset.storage.file.filename=%s.offsets
        offset.flush.interval.ms=1000
        key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
        value.converter=org.apache.kafka.connect.json.JsonConverter
        value.converter.schemas.enable=false
        consumer.max.poll.records=5000
        consumer.max.partition.fetch.bytes=4194304
        consumer.receive.buffer.bytes=-1
        consumer.heartbeat.interval.ms=200
        """.formatted(broker, folder));
  }

  static Map<String, String> connector(String name, String topic) {
    return settings("""
        connector.class=org.apache.iceberg.connect.IcebergSinkConnector
        tasks.max=%d
        topics=%s
        transforms=flatten
        transforms.flatten.type=org.apache.kafka.connect.transforms.Flatten$Value
        transforms.flatten.delimiter=_
        iceberg.tables=%s.events
        iceberg.catalog.type=hadoop
        iceberg.catalog.warehouse=%s
        iceberg.kafka.bootstrap.servers=%s
        iceberg.control.topic=control-%3$s
        iceberg.control.commit.interval-ms=10000
        """.formatted(TASKS, topic, name, folder, broker));
  }

  static Map<String, String> settings(String lines) {
    Map<String, String> settings = new HashMap<>();
    lines.lines().map(line -> line.split("=", 2)).forEach(pair -> settings.put(pair[0], pair[1]));
    return settings;
  }

  static Table createTable(String namespace) {
    List<Types.NestedField> fields = new ArrayList<>();
    for (String column : COLUMNS) {
      String[] parts = column.split(" ");
      fields.add(Types.NestedField.optional(fields.size() + 1, parts[0], Types.fromPrimitiveString(parts[1])));
    }
    Schema schema = new Schema(fields);
    // The name mapping renames the flattened field without a second transform.
    Map<String, String> properties = settings("""
        write.parquet.compression-codec=zstd
        write.parquet.compression-level=1
        schema.name-mapping.default=[{"field-id": %d, "names": ["user_country"]}]
        """.formatted(schema.findField("country").fieldId()));
    return new HadoopCatalog(new Configuration(), folder.toString())
        .createTable(TableIdentifier.of(namespace, "events"), schema, PartitionSpec.unpartitioned(), properties);
  }

  /**
   * The clock runs from when every task has its first records until the last record is fetched.
   * So joining the group, waiting for the last commit and that commit itself are free.
   */
  static void drain(String name, String topic, long records) throws Exception {
    FileUtil.fullyDelete(folder.toFile());
    Table table = createTable(name);
    request("PUT", name + "/config", new ObjectMapper().writeValueAsString(connector(name, topic)));
    String tasks = "kafka.connect:type=sink-task-metrics,connector=" + name + ",*";
    await(name, 10, () -> metrics(tasks, "sink-record-read-total").stream().filter(read -> read > 0).count() == TASKS);
    long began = System.nanoTime();
    double cpu = cpuSeconds();
    // A partition's lead is the consumer's position in it. Unlike a count, it is right after a rebalance.
    String partitions = "kafka.consumer:type=consumer-fetch-manager-metrics,client-id=connector-consumer-" + name + "-*,partition=*,*";
    await(name, 50, () -> metrics(partitions, "records-lead").stream().mapToDouble(lead -> lead).sum() >= records);
    System.out.println((System.nanoTime() - began) / 1e9 + " " + (cpuSeconds() - cpu) + " " + peakMiB());
    await(name, 200, () -> committed(table) >= records);
    request("DELETE", name, "");
    List<String> files = new ArrayList<>();
    table.newScan().planFiles().forEach(task -> files.add(task.file().location()));
    Files.write(folder.resolve("events.files"), files);
  }

  static long committed(Table table) {
    table.refresh();
    return table.currentSnapshot() == null ? 0 : Long.parseLong(table.currentSnapshot().summary().get("total-records"));
  }

  static void await(String connector, int pollMillis, Callable<Boolean> done) throws Exception {
    String tasks = "kafka.connect:type=connect-worker-metrics,connector=" + connector;
    for (long deadline = System.currentTimeMillis() + 600_000; !done.call(); Thread.sleep(pollMillis)) {
      boolean failed = metrics(tasks, "connector-failed-task-count").stream().anyMatch(count -> count > 0);
      if (failed || System.currentTimeMillis() > deadline) {
        throw new IllegalStateException("the sink does not get on: " + request("GET", connector + "/status", ""));
      }
    }
  }

  static List<Double> metrics(String pattern, String attribute) throws Exception {
    var server = ManagementFactory.getPlatformMBeanServer();
    List<Double> values = new ArrayList<>();
    for (ObjectName name : server.queryNames(new ObjectName(pattern), null)) {
      try {
        values.add(((Number) server.getAttribute(name, attribute)).doubleValue());
      } catch (InstanceNotFoundException | AttributeNotFoundException | RuntimeMBeanException changing) {
        // Beans come and go while tasks start.
      }
    }
    return values;
  }

  static String request(String method, String path, String body) throws Exception {
    var request = HttpRequest.newBuilder(connectors.resolve(path)).header("Content-Type", "application/json")
        .method(method, HttpRequest.BodyPublishers.ofString(body)).build();
    var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
    if (response.statusCode() >= 300) {
      throw new IllegalStateException(method + " " + path + ": " + response.body());
    }
    return response.body();
  }

  static double cpuSeconds() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis() / 1e3;
  }

  static double peakMiB() throws Exception {
    return Double.parseDouble(Files.readString(Path.of("/proc/self/status")).replaceAll("(?s).*VmHWM:\\s*(\\d+).*", "$1")) / 1024;
  }
}
