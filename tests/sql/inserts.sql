set hive.exec.dynamic.partition.mode=nonstrict;
create table source (k int, s string);
insert into source values (1, 'a/b'), (2, ''), (3, null), (4, 'c');

create table parts (k int) partitioned by (s string) stored as parquet;
create table sums (total bigint);
from source
insert overwrite table parts partition (s) select k, s
insert into sums select sum(k) where k > 2;
show partitions parts;
--> s=__HIVE_DEFAULT_PARTITION__
--> s=a%2Fb
--> s=c

select * from sums;
--> 7

-- Only the partitions that get rows are overwritten.
insert overwrite table parts partition (s) select k * 10, s from parts where s = 'c';
select * from parts order by k;
--> 1	a/b
--> 2	__HIVE_DEFAULT_PARTITION__
--> 3	__HIVE_DEFAULT_PARTITION__
--> 40	c

-- A statement is all or nothing.
create table strict (k int not null, note string default 'none');
from source insert into sums select k insert into strict (k) select if(k = 4, null, k);
--> FAILED: NOT NULL on k

select count(*) from sums;
--> 1

insert into strict (k) values (1);
insert into strict values (2, default), (3, 'own');
select * from strict order by k;
--> 1	none
--> 2	none
--> 3	own

-- Partitions keep the columns that they were written with.
create table old (a int) partitioned by (p int);
insert into old partition (p = 1) values (7);
alter table old change a a string;
alter table old add columns (b int);
insert into old partition (p = '02') values ('x', 9);
select * from old where p < 10 order by p;
--> 7	NULL	1
--> x	9	2

create table buckets (k int) clustered by (k) sorted by (k desc) into 2 buckets tblproperties ('bucketing_version' = '1');
insert into buckets select k from source;
select k, substr(input__file__name, -8) from buckets;
--> 4	000000_0
--> 2	000000_0
--> 3	000001_0
--> 1	000001_0

select k from buckets tablesample (bucket 4 out of 4);
--> 3

insert overwrite table sums select k from source where false;
select count(*) from sums;
--> 0

-- An unset variable must not overwrite the default partition.
insert overwrite table parts partition (s = '') select 1;
--> FAILED: the value of the partition key s is empty

-- New rows must not make the old ones of their partition unreadable.
alter table old set serdeproperties ('field.delim' = '|');
insert into old partition (p = 2) values ('y', 1);
--> FAILED: with other delimiters
