import java.sql.*;
import java.util.*;

/** Asks what a database browser asks, and prints the answers. Arguments: URL, user, password, a slow query. */
public class Walk {
  static void print(String title, ResultSet rows, String... columns) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      List<String> cells = new ArrayList<>();
      for (String column : columns) cells.add(String.valueOf(rows.getObject(column)));
      lines.add(String.join(" ", cells));
    }
    rows.close();
    System.out.println(title + "\t" + String.join(", ", lines));
  }

  public static void main(String[] arguments) throws Exception {
    try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
      DatabaseMetaData about = connection.getMetaData();
      System.out.println("product\t" + about.getDatabaseProductName() + " " + about.getDatabaseProductVersion());
      print("catalogs", about.getCatalogs(), "TABLE_CAT");
      print("schemas", about.getSchemas(), "TABLE_SCHEM");
      print("table types", about.getTableTypes(), "TABLE_TYPE");
      print("tables", about.getTables(null, "shop", "%", null), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
      print("views", about.getTables(null, null, "n_mes", new String[] {"VIEW"}), "TABLE_SCHEM", "TABLE_NAME");
      print("columns", about.getColumns(null, "shop", "teas", null), "ORDINAL_POSITION", "COLUMN_NAME", "TYPE_NAME",
          "DATA_TYPE", "COLUMN_SIZE", "IS_NULLABLE");
      print("primary keys", about.getPrimaryKeys(null, "shop", "teas"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
      print("foreign keys", about.getCrossReference(null, "shop", "teas", null, "shop", "orders"), "FKCOLUMN_NAME",
          "PKCOLUMN_NAME", "FK_NAME");
      print("functions", about.getFunctions(null, null, "explod_"), "FUNCTION_NAME", "FUNCTION_TYPE");
      print("types", about.getTypeInfo(), "TYPE_NAME");

      PreparedStatement query = connection.prepareStatement("select * from teas where id = ?");
      query.setInt(1, 1);
      ResultSet rows = query.executeQuery();
      ResultSetMetaData shape = rows.getMetaData();
      System.out.println("price\t" + shape.getColumnLabel(3) + " " + shape.getPrecision(3) + " " + shape.getScale(3));
      print("rows", rows, "name", "price", "dt");

      Statement statement = connection.createStatement();
      System.out.println("has result\t" + statement.execute("insert into orders values (1)"));
      statement.setQueryTimeout(1);
      for (String sql : List.of("select * from nothing", arguments[3])) {
        try {
          statement.execute(sql);
        } catch (SQLTimeoutException late) {
          System.out.println("timeout\tyes");
        } catch (SQLException failure) {
          System.out.println("error\t" + failure.getSQLState() + " " + failure.getErrorCode());
        }
      }
    }
  }
}
