create table t (k int, v int);
insert into t values (1, 10), (1, 20), (2, 30), (3, null), (null, 50);
create table u (k int, w int);
insert into u values (1, 10), (2, null), (2, 5), (4, 40), (4, 41);

-- A NULL on either side makes IN unknown, unless the subquery is empty.
select v, v in (select w from u), v not in (select w from u where w > 9), v in (select w from u where w > 99) from t order by v;
--> NULL	NULL	NULL	false
--> 10	true	false	false
--> 20	NULL	true	false
--> 30	NULL	true	false
--> 50	NULL	true	false

select v from t where v not in (select w from u where u.k = t.k) order by v;
--> NULL
--> 20
--> 50

select v from t where not exists (select 1 from u where u.k = t.k and w < v) order by v;
--> NULL
--> 10
--> 50

-- The count of no rows is 0.
select k, (select count(*) from u where u.k = t.k), (select sum(w) + v from u where u.k < t.k) from t where v <> 20 order by k;
--> NULL	0	NULL
--> 1	1	NULL
--> 2	2	40

select k from t where exists (select count(*) from u where u.k = t.k having count(*) = 0) order by k;
--> NULL
--> 3

select k, (select w from u where u.k = t.k order by w desc limit 1) from t where k = 2;
--> 2	5

-- Several rows matter only for a key that is asked for.
select (select w from u where u.k = t.k) from t where v = 10;
--> 10

select (select w from u where u.k = t.k) from t where v = 30;
--> FAILED: more than one row

select k, sum(v) from t group by k having sum(v) > (select max(w) from u where u.k = t.k) order by k;
--> 1	30
--> 2	30

with sums as (select k, sum(v) as s from t group by k)
select a.k, b.k from sums a join sums b on a.s = b.s where a.k = 1 and b.k = 2;
--> 1	2

select k from t intersect all select k from u order by k;
--> 1
--> 2

select k from t except all select k from u order by k;
--> NULL
--> 1
--> 3

select k from t union select 1.5 order by k;
--> NULL
--> 1.0
--> 1.5
--> 2.0
--> 3.0
