create table t (g string, o int, v int);
insert into t values ('a', 1, 5), ('a', 2, null), ('a', 2, 7), ('a', 5, 1), ('b', null, 2), ('b', 3, 4);

select o, rank() over w, dense_rank() over w, percent_rank() over w = 1, cume_dist() over w, sum(v) over w
from t where g = 'a' window w as (order by o) order by o;
--> 1	1	1	false	0.25	5
--> 2	2	2	false	0.75	12
--> 2	2	2	false	0.75	12
--> 5	4	3	true	1.0	13

select v, lag(v, 1, -1) over w, ntile(3) over w, last_value(v, true) over w,
       min(v) over (w rows between 1 preceding and 1 following),
       avg(v) over (w rows between 1 following and unbounded following)
from t where g = 'a' window w as (order by o, v) order by o, v;
--> 5	-1	1	5	5	4.0
--> NULL	5	1	5	5	4.0
--> 7	NULL	2	7	1	1.0
--> 1	7	3	1	1	NULL

-- RANGE measures the key, in its direction; a NULL key is near no value.
select g, o, count(*) over (partition by g order by o desc range between 3 preceding and current row) from t order by g, o;
--> a	1	3
--> a	2	3
--> a	2	3
--> a	5	1
--> b	NULL	1
--> b	3	1

select distinct g, count(distinct o) over (partition by g) from t;
--> a	3
--> b	1

select g, v from (select *, row_number() over (partition by g order by v desc) as n from t) r where n = 1 order by g;
--> a	7
--> b	4

-- A filter on anything but the partition keys waits for the window.
select n from (select v, count(*) over (partition by g) as n from t) r where v = 7;
--> 4

select g, sum(sum(v)) over (order by g) from t group by g order by g;
--> a	13
--> b	19

select g from t where rank() over (order by o) = 1;
--> FAILED: belongs in the select list

-- An empty frame has no sum. As in Hive, a frame on one side leaves out the rows exactly at its near edge.
select o, sum(v * 1D) over (order by o range between 4 preceding and 1 preceding) from t where g = 'a' and v > 0 order by o;
--> 1	NULL
--> 2	NULL
--> 5	12.0
