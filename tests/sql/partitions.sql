create table t (a int) partitioned by (day int, part string) location '/t';
alter table t add partition (day='09', part='a:b') partition (day=10, part='x') location '/elsewhere';
insert into t partition (day=9, part='a:b') values (1);
insert into t partition (day=10, part='x') values (2);
alter table t add partition (day=9, part='a:b');
--> FAILED: already has the partition day=9/part=a%3Ab

alter table t add partition (day=11);
--> FAILED: part needs a value

alter table t add partition (day='soon', part='x');
--> FAILED: no value for the partition key day

-- A partition keeps its columns unless the change cascades.
alter table t add columns (b int);
insert overwrite table t partition (day=10, part='x') values (2, 20);
select a, b from t where day = 10;
--> 2	NULL

alter table t change b b int cascade;
select a, b from t where day = 10;
--> 2	20

alter table t partition (day=9, part='a:b') rename to partition (day=8, part='y');
dfs -cat /t/day=8/part=y/*;
--> 1

-- A filter compares in the key's type.
alter table t drop partition (day > 9);
show partitions t;
--> day=8/part=y

dfs -test -e /elsewhere;
--> FAILED: does not pass

create table u like t;
alter table u exchange partition (day=8) with table t;
select count(*) from t;
--> 0

alter table u set location '/moved';
select a, day, part from u;
--> 1	8	y

dfs -cp /user/hive/warehouse/u/day=8 /t/day=7;
alter table t add partition (day=1, part='gone');
dfs -rm -r /t/day=1;
--> Deleted /t/day=1

msck repair table t sync partitions;
--> Partitions not in metastore:	t:day=7/part=y
--> Partitions missing from filesystem:	t:day=1/part=gone
--> Repair: Added partition to metastore t:day=7/part=y
--> Repair: Dropped partition from metastore t:day=1/part=gone

select a, day from t;
--> 1	7

dfs -mkdir /t/stray;
msck table t;
--> FAILED: of the form day=VALUE
