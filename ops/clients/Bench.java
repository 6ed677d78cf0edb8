import java.sql.*;
import java.util.*;
import org.apache.hadoop.hive.metastore.api.*;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.TSocket;

/** The client of benchmark.py. Each line that it prints has a task, how many times it was done, and the seconds. */
public class Bench {
  interface Step {
    void run(int number) throws Exception;
  }

  static final long ROUND_NANOSECONDS = 10_000_000_000L;

  /** Two rounds, of which the first warms both ends up. A round ends after `most` steps, or when its time is over. */
  static void time(String task, int most, int each, Step step) throws Exception {
    int number = 0;
    for (boolean timed : List.of(false, true)) {
      long first = number, start = System.nanoTime();
      while (number - first < most && System.nanoTime() - start < ROUND_NANOSECONDS) step.run(number++);
      if (timed) System.out.println(task + "\t" + (number - first) * each + "\t" + (System.nanoTime() - start) / 1e9);
    }
  }

  static StorageDescriptor storage() {
    List<FieldSchema> columns = new ArrayList<>();
    for (int number = 0; number < 5; number++) columns.add(new FieldSchema("c" + number, "string", null));
    SerDeInfo serde = new SerDeInfo(null, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", Map.of());
    return new StorageDescriptor(columns, null, "org.apache.hadoop.mapred.TextInputFormat",
        "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat", false, -1, serde, List.of(), List.of(), Map.of());
  }

  static Table table(String name) {
    List<FieldSchema> keys = List.of(new FieldSchema("dt", "string", null), new FieldSchema("shop", "string", null));
    return new Table(name, "default", "me", 0, 0, 0, storage(), keys, Map.of(), null, null, "MANAGED_TABLE");
  }

  static String day(int number) {
    return java.time.LocalDate.of(2020, 1, 1).plusDays(number).toString();
  }

  /** A hundred to a day. */
  static Partition partition(String table, int number) {
    return new Partition(List.of(day(number / 100), "s" + number % 100), "default", table, 0, 0, storage(), Map.of());
  }

  static void expect(long found, long wanted) {
    if (found != wanted) throw new AssertionError("found " + found + ", not " + wanted);
  }

  static ThriftHiveMetastore.Client connect(String port) throws Exception {
    TSocket socket = new TSocket("127.0.0.1", Integer.parseInt(port));
    socket.open();
    return new ThriftHiveMetastore.Client(new TBinaryProtocol(socket));
  }

  static void addThousand(ThriftHiveMetastore.Client client, String table, int batch) throws Exception {
    List<Partition> list = new ArrayList<>();
    for (int n = 0; n < 1000; n++) list.add(partition(table, batch * 1000 + n));
    expect(client.add_partitions(list), 1000);
  }

  /** Makes the table to filter. */
  static void fill(ThriftHiveMetastore.Client client, int partitions) throws Exception {
    client.create_table(table("large"));
    for (int batch = 0; batch < partitions / 1000; batch++) addThousand(client, "large", batch);
  }

  static void metastore(ThriftHiveMetastore.Client client, int partitions) throws Exception {
    int days = partitions / 100;
    expect(client.get_num_partitions_by_filter("default", "large", "dt >= '" + day(0) + "'"), partitions);
    time("create a table", 3000, 1, n -> client.create_table(table("t" + n)));
    time("add a partition", 3000, 1, n -> client.add_partition(partition("t0", n)));
    time("add partitions by the 1,000", 10, 1000, n -> addThousand(client, "t1", n));
    time("filter to one day", 500, 1, n -> filter(client, "dt = '" + day(n * 37 % days) + "'", 100));
    time("filter to a shop's week", 500, 1, n -> {
      int first = n * 37 % (days - 7);
      filter(client, "dt >= '" + day(first) + "' and dt < '" + day(first + 7) + "' and shop = 's7'", 7);
    });
    time("filter to one shop", 30, 1, n -> filter(client, "shop = 's" + n % 100 + "'", days));
  }

  static void filter(ThriftHiveMetastore.Client client, String filter, int wanted) throws Exception {
    expect(client.get_partitions_by_filter("default", "large", filter, (short) -1).size(), wanted);
  }

  static void fetch(String url, String password, String query, int rows) throws Exception {
    try (Connection connection = DriverManager.getConnection(url, "admin", password)) {
      time("fetch the rows by JDBC", 5, 1, n -> {
        try (Statement statement = connection.createStatement(); ResultSet result = statement.executeQuery(query)) {
          long sum = 0;
          while (result.next()) {
            sum += result.getLong(1);
            for (int column = 2; column <= 4; column++) Objects.requireNonNull(result.getObject(column));
          }
          expect(sum, (long) rows * (rows - 1) / 2);
        }
      });
    }
  }

  public static void main(String[] words) throws Exception {
    switch (words[0]) {
      case "fetch" -> fetch(words[1], words[2], words[3], Integer.parseInt(words[4]));
      case "fill" -> fill(connect(words[1]), Integer.parseInt(words[2]));
      default -> metastore(connect(words[1]), Integer.parseInt(words[2]));
    }
  }
}
