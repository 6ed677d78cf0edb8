create table t (a int);
insert into t values (1);
create view v as select a * 10 b from t;
alter table t add columns (c string);
insert overwrite table t values (2, 'x');
alter table t rename to u;
create table t as select 'other' d;
select * from t for system_version as of 2;
--> 1
select * from u for system_version as of 4;
--> 1	NULL
select * from v for system_version as of 3;
--> 10
select old.a, new.a from u for system_version as of current_version() - 5 old, u new;
--> 1	2
select * from u for system_time as of current_timestamp;
--> 2	x
select * from u for system_time as of '2001-01-01';
--> FAILED: did not exist at version 0
select * from u for system_version as of 8;
--> FAILED: there is no version 8
select * from u for system_time as of 'noon';
--> FAILED: needs a constant
set skep.as.of=3;
show tables;
--> t
--> v
select current_version(), b from v;
--> 3	10
insert into t values (3);
--> FAILED: read-only
reset skep.as.of;

vacuum dry run;
alter table u set tblproperties ('skep.retention'='a while');
--> FAILED: skep.retention cannot be
insert overwrite table t select 'kept';
alter table u set tblproperties ('skep.retention'='0');
select * from u for system_version as of 2;
--> FAILED: has expired
select * from t for system_version as of 7;
--> other
purge table t;
select * from t for system_version as of 7;
--> FAILED: was purged
select * from t;
--> kept
