create table t (a int) partitioned by (d string);
insert into t partition (d='1') values (1);
start transaction;
insert into t partition (d='1') values (2);
insert into t partition (d='2') values (3);
create table u as select sum(a) s from t;
select s from u;
--> 6
start transaction;
--> FAILED: open already
dfs -ls /;
--> FAILED: cannot be part of a transaction
msck repair table t;
--> FAILED: the transaction's changes are not yet
rollback;
show tables;
--> t
select * from t;
--> 1	1
commit;
--> FAILED: no transaction is open

start transaction;
insert into t partition (d='2') values (3);
alter table t partition (d='2') rename to partition (d='3');
alter table t drop partition (d='1');
insert into t partition (d='1') values (4);
alter table t add columns (b int) cascade;
alter table t rename to u;
insert into u partition (d='3') values (5, 6);
create table t as select count(*) n from u;
select * from u order by a;
--> 3	NULL	3
--> 4	NULL	1
--> 5	6	3
commit;
select * from u, t order by a;
--> 3	NULL	3	3
--> 4	NULL	1	3
--> 5	6	3	3
dfs -ls -C /user/hive/warehouse/t /user/hive/warehouse/u;
--> /user/hive/warehouse/t/000000_0
--> /user/hive/warehouse/u/d=1
--> /user/hive/warehouse/u/d=3

start transaction read only;
drop table t;
--> FAILED: READ ONLY
commit;
set autocommit false;
truncate table t;
rollback;
insert into t values (7);
set autocommit true;
select * from t order by n;
--> 3
--> 7

create table tt (k int, v int) stored as parquet tblproperties ('transactional'='true');
start transaction;
insert into tt select a, b from u;
update tt set v = 0 where k > 3;
delete from tt where k = 4;
create table copy as select n from t;
commit;
select * from tt order by k;
--> 3	NULL
--> 5	0
select table_name, source_table_name from sys.lineage where version = current_version() order by 1, 2;
--> copy	t
--> tt	tt
--> tt	u
