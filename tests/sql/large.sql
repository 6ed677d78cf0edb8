-- Enough rows for every operator to use all cores.
set hive.exec.dynamic.partition.mode=nonstrict;
create table digits as select pos as d from (select posexplode(split(space(599), ' '))) e;
create table n as select a.d * 600 + b.d as i, md5(cast(a.d * 600 + b.d as string)) as pad from digits a cross join digits b;
create table p (i int, pad string) partitioned by (r int) stored as parquet;
insert into p select i, pad, i % 7 from n;

select count(*), count(distinct i), count(distinct r), sum(i), count(distinct input__file__name) from p;
--> 360000	360000	7	64799820000	7

select r, count(distinct i div 70) from p where r < 2 group by r with rollup order by r;
--> NULL	5143
--> 0	5143
--> 1	5143

select count(*), sum(c) from (select i div 2, count(distinct pad) as c from p group by i div 2) g;
--> 180000	360000

select count(*), count(a.i), count(b.i) from p a full join n b on a.i = b.i + 100000;
--> 460000	360000	360000

select count(*) from p where i not in (select i + 3 from n);
--> 3

select sum(rn), max(run) from (
  select row_number() over (partition by i div 3 order by pad) as rn, count(*) over (partition by r order by i) as run from p
) w;
--> 720000	51429

select i from p order by i desc limit 2, 2;
--> 359997
--> 359996

create table b (i int) clustered by (i) sorted by (i) into 3 buckets tblproperties ('bucketing_version' = '1');
create table few (i int);
from p insert into b select i insert into few select i where r = 3 limit 5;
select i from b limit 119999, 3;
--> 359997
--> 1
--> 4

select count(*) from few where i % 7 = 3;
--> 5

-- A branch that reads nothing does not hold up the others.
from p insert overwrite table few select count(*) group by r limit 0 insert overwrite table b select i;
select count(*) from b;
--> 360000

set skep.memory.limit=1MB;
select count(*) from (select rank() over (order by pad) as place from p) w where place > 5;
--> FAILED: skep.memory.limit

-- The rows of a DISTRIBUTE BY key reach one process.
select count(*) from (select transform(k) using 'sort -u' as k from (select i % 3 as k from n distribute by k) d) t;
--> 3

-- What a condition makes of one side is computed before the join, but not what could fail on a row that meets none.
select count(*), count(b.d) from digits a left join digits b on length(string(a.d)) > length(concat(b.d, 'x'));
--> 5100	5000
select count(*) from digits a join digits b on a.d % 2 = b.d % 3 and assert_true(b.d % 3 < 2 or a.d < 0) is null;
--> 120000
