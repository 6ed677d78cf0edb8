insert overwrite directory '/in/a' row format delimited fields terminated by ',' select 1, 'x';
dfs -mv /in/a/000000_0 /in/one.csv;
dfs -cp /in/one.csv /in/two.csv;
dfs -cp /in/one.csv /in/two.csv;
--> FAILED: already exists

dfs -touchz /in/_SUCCESS;
dfs -count /in;
-->            2            3                  8 /in

dfs -du -s /in/{one,two}.*;
--> 4  4  /in/one.csv
--> 4  4  /in/two.csv

dfs -rm /in/a;
--> FAILED: is a directory

dfs -rmdir /in/a;
dfs -rm -r /;
--> FAILED: contains Skep's home

dfs -frobnicate;
--> FAILED: no command -frobnicate

-- LOAD moves a file; one that is refused stays where it was.
create table tabs (n int, s string) row format delimited fields terminated by '\t';
load data inpath '/in/one.csv' into table tabs;
--> FAILED: cannot load

create table t (n int, s string) row format delimited fields terminated by ',';
load data inpath '/in/o*' into table t;
dfs -ls -C /in;
--> /in/_SUCCESS
--> /in/two.csv

load data inpath '/user/hive/warehouse/t/one.csv' overwrite into table t;
select * from t;
--> 1	x

-- Without a value for the key, the file's last field gives it.
create table keyed (n int) partitioned by (s string) row format delimited fields terminated by ',';
load data inpath '/in' into table keyed;
show partitions keyed;
--> s=x

export table keyed to '/out';
export table keyed to '/out';
--> FAILED: is not empty

import table copy from '/out';
import external table in_place from '/out';
import table copy from '/out';
--> FAILED: already has the partition s=x

import table t from '/out';
--> FAILED: its columns differ

dfs -rm -r /out;
--> Deleted /out

select *, 'copy' from copy union all select *, 'in place' from in_place;
--> 1	x	copy

create external table placed (n int, s string) row format delimited fields terminated by ',' location '/in';
analyze table placed compute statistics for columns;
select count(*), max(n) from placed;
--> 1	1
