create database shop location '/shop';
create table shop.tea (id int, name string) row format delimited fields terminated by ',';
insert into shop.tea values (1, 'assam');
create external table shop.kept like shop.tea;
insert into shop.kept select * from shop.tea;
drop database shop;
--> FAILED: is not empty

drop database shop cascade;
dfs -ls -C -R /shop;
--> /shop/kept
--> /shop/kept/000000_0

dfs -cat /shop/kept/*;
--> 1,assam

drop database default;
--> FAILED: cannot be dropped

create table bad (a int, a int);
--> FAILED: duplicate column name: a

create table bad (a int) partitioned by (p map<int,int>);
--> FAILED: primitive type

create table bad (a int) clustered by (b) into 2 buckets;
--> FAILED: no column b

create table bad as select null a;
--> FAILED: type void

create table bad location '/shop/kept' as select 1 a;
--> FAILED: already holds files

-- The keys of CREATE TABLE AS SELECT are found by name; a column list goes by position.
create table keyed partitioned by (p) as select 'x' p, 1 a;
create external table listed (n bigint, s string) partitioned by (p int) as select 1, 2, '3';
select * from keyed;
--> 1	x

select n, length(s), p + 1 from listed;
--> 1	1	4

-- A temporary table hides a lasting one.
create temporary table keyed as select 'temporary' a;
select * from keyed;
--> temporary

create view over_temporary as select * from keyed;
--> FAILED: temporary table

drop table keyed;
select * from keyed;
--> 1	x

create table greedy (a int) location '/user/hive/warehouse';
drop table greedy;
--> FAILED: contains the table

alter table greedy set tblproperties ('EXTERNAL'='true');
drop table greedy;

create table t (a int, b string);
insert into t values (1, 'one');
insert into t values (2, 'two');
alter table t change a n bigint after b;
--> FAILED: cannot take the place of

alter table t change a n bigint;
alter table t add columns (c int);
alter table t concatenate;
alter table t rename to u;
dfs -ls -C /user/hive/warehouse/u;
--> /user/hive/warehouse/u/000000_0

truncate table u columns (b);
select * from u order by n;
--> 1	NULL	NULL
--> 2	NULL	NULL

truncate table u;
select count(*) from u;
--> 0

create table parent (id int primary key disable, n int constraint positive check (n > 0));
create table child (id string references parent (id) disable);
--> FAILED: number and types

create table bad (a double default 1);
--> FAILED: CAST(1 AS double)

alter table parent change n m int;
--> FAILED: drop the constraint positive first

alter table parent drop constraint positive;
insert into parent values (1, -1);
