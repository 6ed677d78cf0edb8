//! The functions that depend on a query's shape. The planner binds them; their names and help are here.

use crate::registry::{Kind, declare};

declare! {
    /// The row's place in its partition, from 1.
    planned "row_number" ("") "row_number() over (order by x) from (select 7 x) t" => "1", Kind::Window;
    /// One more than the number of rows that sort before this one, so ties leave gaps.
    planned "rank" ("") "rank() over (order by x) from (select 7 x) t" => "1", Kind::Window;
    /// The row's rank with no gaps after ties.
    planned "dense_rank" ("") "dense_rank() over (order by x) from (select 7 x) t" => "1", Kind::Window;
    /// The row's rank less one, over the partition's rows less one.
    planned "percent_rank" ("") "percent_rank() over (order by x) from (select 7 x) t" => "0.0", Kind::Window;
    /// The share of the partition's rows that sort no later than this one.
    planned "cume_dist" ("") "cume_dist() over (order by x) from (select 7 x) t" => "1.0", Kind::Window;
    /// Which of n equal parts of its partition the row is in, from 1.
    planned "ntile" ("int n") "ntile(4) over (order by x) from (select 7 x) t" => "1", Kind::Window;
    /// The value so many rows later (default 1), or the default if there is no such row.
    planned "lead" ("any value, int rows?, any default?")
        "lead(x, 1, 0) over (order by x) from (select 7 x) t" => "0", Kind::Window;
    /// The value so many rows earlier (default 1), or the default if there is no such row.
    planned "lag" ("any value, int rows?, any default?")
        "lag(x) over (order by x) from (select 7 x) t" => "NULL", Kind::Window;
    /// The value in the frame's first row, or its first that is not NULL.
    planned "first_value" ("any value, boolean skip_nulls?")
        "first_value(x) over (order by x) from (select 7 x) t" => "7", Kind::Window;
    /// The value in the frame's last row, or its last that is not NULL.
    planned "last_value" ("any value, boolean skip_nulls?")
        "last_value(x) over (order by x) from (select 7 x) t" => "7", Kind::Window;
    /// A bit for each key, set where the row's grouping set leaves that key out.
    planned "grouping" ("any key, any keys...")
        "grouping(x) from (select 7 x) t group by x grouping sets ((x))" => "0", Kind::Scalar;
}
