create table t (id int, v int, note string default 'new') partitioned by (p string) stored as parquet
tblproperties ('transactional' = 'true');
insert into t partition (p = 'a') values (1, 10, 'x'), (2, 20, 'y');
insert into t partition (p = 'a') values (3, null, 'z');
insert into t partition (p = 'b') values (4, 40, 'w');

-- Only the file that holds the row is replaced, and SET sees the row as it was.
update t set v = v + 1, note = concat(note, v) where id = 2;
select id, v, note, regexp_extract(input__file__name, '[^/]*$', 0) from t order by id;
--> 1	10	x	000000_0
--> 2	21	y20	000000_0
--> 3	NULL	z	000000_0_copy_1
--> 4	40	w	000000_0

-- A row for which the condition is NULL stays.
delete from t where v > (select avg(v) from t);
select id from t order by id;
--> 1
--> 2
--> 3

create table s (id int, v int);
insert into s values (1, null), (2, 5), (9, 90), (8, -1);
merge into t using s on t.id = s.id
when matched and s.v is null then delete
when matched then update set v = t.v + s.v
when not matched and s.v > 0 then insert values (s.id, s.v, default, 'c');
select * from t order by id;
--> 2	26	y20	a
--> 3	NULL	z	a
--> 9	90	new	c

update t set note = default where id = 3;
select note from t where id = 3;
--> new

insert into s values (2, 6);
merge into t using s on t.id = s.id when matched then update set v = s.v;
--> FAILED: more than one row of its source

update t set p = 'q';
--> FAILED: p is a partition key

delete from s;
--> FAILED: is not transactional

delete from t;
select count(*) from t;
--> 0

-- Updated and inserted rows can go to one directory, and to one bucket.
create table b (id int, v int) clustered by (id) into 2 buckets stored as parquet
tblproperties ('transactional' = 'true');
insert into b values (1, 0), (2, 0), (3, 0);
merge into b using (select explode(array(1, 2, 4, 5, 6)) as id) n on b.id = n.id
when matched then update set v = 1 when not matched then insert values (n.id, 2);
from b insert into b select id + 10, v where id = 1 insert into b select id + 20, v where id = 1;
select concat_ws(' ', sort_array(collect_list(concat(id, ':', v)))) from b;
--> 11:1 1:1 21:1 2:1 3:0 4:2 5:2 6:2

-- A partition that would not read the new column back is not updated.
create table old (a int) partitioned by (p int);
insert into old partition (p = 1) values (1);
alter table old add columns (b int);
alter table old set tblproperties ('transactional' = 'true');
--> FAILED: must be stored as PARQUET or ORC

alter table old set fileformat parquet;
alter table old set tblproperties ('transactional' = 'true');
update old set b = 2;
--> FAILED: still has the table's former columns

-- Updates leave no empty files behind.
create table few (id int, v int) clustered by (id) into 2 buckets stored as parquet tblproperties ('transactional' = 'true');
insert into few values (1, 0);
update few set v = 1;
update few set v = 2;
show tblproperties few ('numFiles');
--> 2

-- As in Hive 4, and as dbt writes it, WHEN NOT MATCHED may name its columns.
create table named (id int, v int, note string default 'new') stored as parquet tblproperties ('transactional' = 'true');
merge into named using (select 1 as id) s on named.id = s.id when not matched then insert (v, id) values (7, s.id);
select * from named;
--> 1	7	new
