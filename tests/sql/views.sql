create table t (a int, b string);
insert into t values (1, 'one');
create view v (n) as select a from t;
create view w as select n + 1 m from v;
create or replace view v as select m n from w;
--> FAILED: would read itself

alter view v as select a * 10 n from t;
select * from w;
--> 11

create view bad (x, y) as select a from t;
--> FAILED: names 2 columns

drop table v;
--> FAILED: use DROP VIEW

create materialized view totals as select sum(a) total from t;
insert into t values (2, 'two');
select * from totals;
--> 1

create database other;
use other;
alter materialized view default.totals rebuild;
use default;
select * from totals;
--> 3

drop table t;
--> FAILED: totals is made from

drop materialized view totals;
drop table t;
