import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;

/** Writes, refreshes and reads the past through JDBC, and prints what it reads. */
public class Reader {
    static Object first(PreparedStatement statement, Object instant) throws SQLException {
        statement.setObject(1, instant);
        try (ResultSet rows = statement.executeQuery()) {
            rows.next();
            return rows.getObject(1);
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection db = DriverManager.getConnection(arguments[0])) {
            PreparedStatement insert = db.prepareStatement("INSERT INTO t VALUES (?)");
            PreparedStatement refresh = db.prepareStatement("REFRESH MATERIALIZED VIEW v");
            PreparedStatement clock = db.prepareStatement("SELECT clock_timestamp()");
            List<OffsetDateTime> instants = new ArrayList<>();
            for (int n = 1; n <= 12; n++) {
                insert.setInt(1, n);
                insert.executeUpdate();
                refresh.execute();
                try (ResultSet now = clock.executeQuery()) {
                    now.next();
                    instants.add(now.getObject(1, OffsetDateTime.class));
                }
            }

            // Enough executions for the driver to prepare, and the server to plan generically.
            String sql = "SELECT total FROM protonbase.as_of(NULL::v, ?)";
            PreparedStatement byTime = db.prepareStatement(sql);
            PreparedStatement byNanoseconds = db.prepareStatement(sql);
            PreparedStatement byText = db.prepareStatement(sql);
            for (OffsetDateTime instant : instants) {
                long nanoseconds = instant.toEpochSecond() * 1_000_000_000L + instant.getNano();
                System.out.println(first(byTime, instant) + " " + first(byNanoseconds, nanoseconds)
                        + " " + first(byText, instant.toString()));
            }
        }
    }
}
