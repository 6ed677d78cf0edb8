create table t (a int) partitioned by (d string);
insert into t partition (d='1') values (1);
insert into t partition (d='2') values (2);
insert overwrite table t partition (d='1') values (10);
insert overwrite table t partition (d='2') values (20);
insert into t partition (d='3') values (30);
restore table t partition (d='1') to version as of 3;
select a from t order by d;
--> 1
--> 20
--> 30
alter table t add columns (b int) cascade;
alter table t rename to u;
restore table u to version as of 3;
select * from u order by d;
--> 1	1
--> 2	2
dfs -cat /user/hive/warehouse/u/*/*;
--> 1
--> 2
revert version 5;
--> FAILED: cannot revert version 5: version 10 has changed default.u since
revert version 10;
revert version 9;
revert version 8;
revert version 5;
select * from t order by d;
--> 1	1
--> 2	2
--> 30	3
dfs -ls -C /user/hive/warehouse;
--> /user/hive/warehouse/t

-- An append can be taken out from among later ones, but not once its rows were written again.
create table s (a int);
insert into s values (1);
insert into s values (2);
insert into s values (3);
revert version 17;
select a from s order by a;
--> 1
--> 3
revert version 15;
--> FAILED: has changed default.s since
alter table s concatenate;
revert version 18;
--> FAILED: version 20 has changed the files

drop table s;
create table s as select 'new' n;
undrop table s;
--> FAILED: another table is named default.s now
restore table s to version as of 20;
select a from s order by a;
--> 1
--> 3
drop table t;
undrop table t;
select count(*) from t;
--> 3
undrop table never;
--> FAILED: no commit has dropped

start transaction;
create table next as select 5 a;
drop table s;
alter table next rename to s;
commit;
revert version 26;
dfs -cat /user/hive/warehouse/s/*;
--> 1
--> 3

-- A load moves a file, and its undo moves it back.
load data inpath '/user/hive/warehouse/t/d=3' into table s;
revert version 28;
select count(*) from t union all select count(*) from s order by 1;
--> 2
--> 3
dfs -rm -r /user/hive/warehouse/s;
--> Deleted /user/hive/warehouse/s
revert version 30;
select count(*) from s;
--> 2

create database shop;
create table shop.a as select 1 x;
create view shop.v as select x from shop.a;
drop database shop cascade;
undrop table shop.a;
--> FAILED: database shop does not exist
undrop database shop;
select x from shop.v;
--> 1
drop table shop.a purge;
undrop table shop.a;
--> FAILED: was purged

create table w (a int) partitioned by (k int) tblproperties ('skep.retention'='0');
insert into w partition (k=1) values (1);
insert into w partition (k=1) values (2);
alter table w set tblproperties ('skep.retention'='forever');
revert version 39;
select a from w;
--> 2
insert overwrite table w partition (k=1) values (3);
restore table w to version as of 40;
revert version 44;
select a from w;
--> 3
alter table w set tblproperties ('skep.retension'='1 day');
--> FAILED: did you mean skep.retention

-- Tables on one root share their history, and the longer retention.
create table c as select 1 x;
create external table e (x int) location '/user/hive/warehouse/c' tblproperties ('skep.retention'='0');
insert overwrite table e values (2);
vacuum;
select x from c for system_version as of 46;
--> 1

create table d as select 'first' x;
drop table d;
start transaction;
create table d as select 'first' x;
drop table d purge;
commit;
create table d (x int);
purge table d;
select count(*) from sys.commits where statement like '%first%';
--> 0
