-- A base, a delta and a delete as Hive 3 leaves them, made from a table of events.
create table events (operation int, originalTransaction bigint, bucket int, rowId bigint, currentTransaction bigint,
  `row` struct<n:int,s:string>) partitioned by (f string) stored as orc;
insert into events values (0, 1, 536870912, 0, 1, named_struct('n', 1, 's', 'kept'), 'base'),
  (0, 1, 536870912, 1, 1, named_struct('n', 2, 's', 'old'), 'base'),
  (0, 2, 536870912, 0, 2, named_struct('n', 2, 's', 'new'), 'delta');
insert into events partition (f='deletes') select 2, 1, 536870912, 1, 2, null;
dfs -mkdir -p /t/day=01/base_0000001 /t/day=01/delta_0000002_0000002_0000 /t/day=01/delete_delta_0000002_0000002_0000;
dfs -cp /user/hive/warehouse/events/f=base/000000_0 /t/day=01/base_0000001/bucket_00000;
dfs -cp /user/hive/warehouse/events/f=delta/000000_0 /t/day=01/delta_0000002_0000002_0000/bucket_00000;
dfs -cp /user/hive/warehouse/events/f=deletes/000000_0 /t/day=01/delete_delta_0000002_0000002_0000/bucket_00000;
dfs -cp /t/day=01 /t/day=02;
create table t (n int, s string) partitioned by (day string) stored as orc location '/t'
  tblproperties ('transactional'='true');
alter table t add partition (day='01') partition (day='02');
analyze table t compute statistics;
select * from t where day = '01';
--> 1	kept	01
--> 2	new	01

select count(*) from t;
--> 4

insert into t values (3, 'more', '01');
--> FAILED: which Skep only reads

insert overwrite table t partition (day='01') values (3, 'more');
--> FAILED: which Skep only reads

delete from t where n > 0;
--> FAILED: which Skep only reads

truncate table t;
--> FAILED: which Skep only reads

alter table t partition (day='01') concatenate;
--> FAILED: which Skep only reads

insert into t values (3, 'plain', '03');
alter table t compact 'major';
update t set s = 'changed' where n = 2 and day = '02';
select *, regexp_extract(input__file__name, 'day=.*', 0) from t order by day, n;
--> 1	kept	01	day=01/000000_0
--> 2	new	01	day=01/000000_0
--> 1	kept	02	day=02/000000_0
--> 2	changed	02	day=02/000000_0
--> 3	plain	03	day=03/000000_0

-- Only a directory within a partition counts.
create table base_20260101 stored as orc as select 1 n;
insert into base_20260101 values (2);
select count(*) from base_20260101;
--> 2
