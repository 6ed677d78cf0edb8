create table t (a string, b int, v int);
insert into t values ('x', 1, 1), ('x', 1, 1), ('x', 2, 0), ('y', null, 3), ('y', 2, null);

select a, count(*), count(distinct b), count(distinct v), sum(distinct v), count(distinct b, v) from t group by a;
--> x	3	2	2	1	2
--> y	2	1	1	3	0

select b + 1, sum(v) as s from t group by b + 1 having s > 0 order by b + 1;
--> NULL	3
--> 2	2

select a, b, grouping__id, grouping(b), count(*) from t where a = 'y' group by a, b with rollup order by 3, 2;
--> y	NULL	0	0	1
--> y	2	0	0	1
--> y	NULL	1	1	2
--> NULL	NULL	3	1	2

-- The grand total has a row even if the input has none.
select a, count(*), sum(v) from t where v > 9 group by a with cube;
--> NULL	0	NULL

select a, count(distinct v) from t group by a grouping sets (a, ()) having a is null;
--> NULL	3

-- A condition on a key of the sets runs between them and their aggregate.
create table sets as select stack(3, '5', 'x', 1, '5', 'y', 2, '6', 'x', 4) as (a, b, v);

select * from (select a, b from sets group by a, b grouping sets ((a, b), a)) r where a = 5 order by b;
--> 5	NULL
--> 5	x
--> 5	y

select a, b, sum(v), count(distinct v) from sets group by a, b grouping sets ((a, b), a, b) having b = 'x' order by a;
--> NULL	x	5	2
--> 5	x	1	1
--> 6	x	4	1

-- With no list of keys, they are those of the sets, in order.
select a, b, grouping__id, sum(v) from sets group by grouping sets ((b, a), a, ()) having b is null order by a;
--> NULL	NULL	3	7
--> 5	NULL	2	3
--> 6	NULL	2	4

select count(*) from t where false group by a;

select a, b from t group by a;
--> FAILED: b is not in GROUP BY

select distinct a from t order by b;
--> FAILED: only selected columns

-- These come from the files' statistics, and must be what the rows would give.
create table s (n int, d date, m decimal(5,2), t string) partitioned by (p int);
insert into s partition (p = 1) values (3, '2024-02-29', 1.5, 'a'), (null, null, -2, null);
insert into s partition (p = 2) values (null, '1969-12-31', null, 'b\nc');
select count(*), count(n), count(t), min(n), min(d), max(d), min(m), max(m) from s;
--> 4	1	2	3	1969-12-31	2024-02-29	-2.00	1.50

select count(*), count(n), max(n) from s where p = 2;
--> 2	0	NULL

select count(*), min(n) from s where p = 3;
--> 0	NULL

-- NaN is the greatest float, wherever it comes, and an infinity is a value like any other.
create table f (k int, x string);
insert into f values (1, 'Infinity'), (2, '-Infinity'), (3, 'NaN'), (3, '1'), (4, '1'), (4, 'NaN'), (5, null);
select k, min(cast(x as double)), max(cast(x as double)), max(cast(x as float)) from f group by k;
--> 1	Infinity	Infinity	Infinity
--> 2	-Infinity	-Infinity	-Infinity
--> 3	1.0	NaN	NaN
--> 4	1.0	NaN	NaN
--> 5	NULL	NULL	NULL

select avg(distinct x), corr(distinct x, 1) from (select explode(array(1, 1, 2)) x) e;
--> 1.5	NULL
