create table l (k int, a string);
insert into l values (1, 'ant'), (2, 'bee'), (2, 'bat'), (null, 'cat'), (4, 'doe');
create table r (k int, b string);
insert into r values (2, 'hive'), (3, 'den'), (null, 'mat'), (4, 'wood');

select a, b from l join r on l.k = r.k order by a;
--> bat	hive
--> bee	hive
--> doe	wood

select a, b from l join r on l.k <=> r.k where l.k is null;
--> cat	mat

-- ON chooses the matches of an outer join, and never drops its rows.
select a, b from l left join r on l.k = r.k and a = 'bee' and b <> 'wood' order by a;
--> ant	NULL
--> bat	NULL
--> bee	hive
--> cat	NULL
--> doe	NULL

select a from l left join r on l.k = r.k where b is null order by a;
--> ant
--> cat

select a, b from l full join r on l.k = r.k where l.k = 1 or r.k = 3 order by a;
--> NULL	den
--> ant	NULL

-- A constant of the missing side is NULL too.
select a, one from l left join (select k, 1 as one from r) c on l.k = c.k where a in ('ant', 'doe') order by a;
--> ant	NULL
--> doe	1

select * from l full join r using (k) where k >= 3 order by k;
--> 3	NULL	den
--> 4	doe	wood

select a from l left semi join r on l.k < r.k and b = 'den' order by a;
--> ant
--> bat
--> bee

select count(*) from l, r, l m where l.k = m.k and m.k = r.k;
--> 5

-- A string meets a number as a double.
select a from l join (select '4.0' as k) s on l.k = s.k;
--> doe

select k from l join r on l.k = r.k;
--> FAILED: the column k is ambiguous

set hive.mapred.mode=strict;
select count(*) from l, r;
--> FAILED: cartesian product
