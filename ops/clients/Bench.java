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

  static void time(String task, int times, int each, Step step) throws Exception {
    long start = System.nanoTime();
    for (int number = 0; number < times; number++) step.run(number);
    if (task != null) System.out.println(task + "\t" + times * each + "\t" + (System.nanoTime() - start) / 1e9);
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

  static void metastore(int port, int calls, int partitions, int filters) throws Exception {
    TSocket socket = new TSocket("127.0.0.1", port);
    socket.open();
    ThriftHiveMetastore.Client client = new ThriftHiveMetastore.Client(new TBinaryProtocol(socket));
    // The first round of each warms both ends up.
    for (String round : List.of("warm", "timed")) {
      boolean timed = round.equals("timed");
      time(timed ? "create a table" : null, calls, 1, n -> client.create_table(table(round + n)));
      time(timed ? "add a partition" : null, calls, 1, n -> client.add_partition(partition(round + 0, n)));
    }
    client.create_table(table("large"));
    time("add partitions by the 1,000", partitions / 1000, 1000, batch -> {
      List<Partition> list = new ArrayList<>();
      for (int n = 0; n < 1000; n++) list.add(partition("large", batch * 1000 + n));
      expect(client.add_partitions(list), 1000);
    });
    int days = partitions / 100;
    for (boolean timed : List.of(false, true)) {
      time(timed ? "filter to one day" : null, filters, 1, n -> {
        String filter = "dt = '" + day((n * 37 + (timed ? 1 : 0)) % days) + "'";
        expect(client.get_partitions_by_filter("default", "large", filter, (short) -1).size(), 100);
      });
      time(timed ? "filter to a shop's week" : null, filters, 1, n -> {
        int first = (n * 37 + (timed ? 1 : 0)) % (days - 7);
        String filter = "dt >= '" + day(first) + "' and dt < '" + day(first + 7) + "' and shop = 's7'";
        expect(client.get_partitions_by_filter("default", "large", filter, (short) -1).size(), 7);
      });
    }
  }

  static void fetch(String url, String password, String query, int rows) throws Exception {
    try (Connection connection = DriverManager.getConnection(url, "admin", password)) {
      for (int round = 0; round < 6; round++) {
        time(round < 3 ? null : "fetch rows by JDBC", 1, rows, n -> {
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
  }

  public static void main(String[] words) throws Exception {
    if (words[0].equals("fetch")) fetch(words[1], words[2], words[3], Integer.parseInt(words[4]));
    else metastore(Integer.parseInt(words[1]), Integer.parseInt(words[2]), Integer.parseInt(words[3]), Integer.parseInt(words[4]));
  }
}
