select current_version();
--> 0
create database shop;
create table shop.orders (id int, amount decimal(7,2) comment 'gross', note varchar(9)) partitioned by (day string);
insert into shop.orders partition (day='mon') values (1, 2.5, 'a');
insert into shop.orders partition (day='tue') values (2, 4, 'b');
create table totals as select sum(amount) total from shop.orders where day = 'tue';
alter table totals rename to sums;
insert overwrite table sums select 9;
drop view sums;
--> FAILED: is a table
selec 1;
--> FAILED: expected a statement
select version, operation, objects, files_added, files_removed, committed_at <= current_timestamp from sys.commits;
--> 1	create database	shop	0	0	true
--> 2	create table	shop.orders	0	0	true
--> 3	add partitions, add files	shop.orders	1	0	true
--> 4	add partitions, add files	shop.orders	1	0	true
--> 5	create table, add files	default.totals	1	0	true
--> 6	move files, alter table	default.sums	0	0	true
--> 7	replace files	default.sums	1	1	true
select statement from sys.commits where version = current_version() and user_name = current_user();
--> insert overwrite table sums select 9
select event, table_name, partition_name from sys.events where version = 4;
--> partitions_added	orders	day=tue
--> files_replaced	orders	day=tue
select * from sys.lineage;
--> 5	default	sums	shop	orders	4	day=tue	amount
select error_kind, statement from sys.failures;
--> invalid	drop view sums
--> syntax	selec 1
select table_name, partition_name, bytes, row_count, state, removed_version from sys.files;
--> sums	NULL	5	1	current	NULL
--> orders	day=mon	9	1	current	NULL
--> orders	day=tue	9	1	current	NULL
--> sums	NULL	5	NULL	history	7
select * from sys.space;
--> default	sums	false	1	5	1	5
--> shop	orders	false	2	18	0	0

select d.name, t.tbl_name, t.tbl_type, s.location, c.column_name, c.type_name, c.comment
from sys.dbs d join sys.tbls t on d.db_id = t.db_id join sys.sds s on t.sd_id = s.sd_id
join sys.columns_v2 c on s.cd_id = c.cd_id where c.integer_idx = 1;
--> shop	orders	MANAGED_TABLE	dfs:/user/hive/warehouse/shop.db/orders	amount	decimal(7,2)	gross
select part_name, location from sys.partitions p join sys.sds s on p.sd_id = s.sd_id order by 1 limit 1;
--> day=mon	dfs:/user/hive/warehouse/shop.db/orders/day=mon
select param_value from sys.table_params p, sys.tbls t where p.tbl_id = t.tbl_id and tbl_name = 'sums' and param_key = 'bucketing_version';
--> 2
select schema_version from sys.version;
--> 3.1.0
select column_name, ordinal_position, character_maximum_length, numeric_scale from information_schema.columns where table_name = 'orders';
--> id	1	NULL	NULL
--> amount	2	NULL	2
--> note	3	9	NULL
--> day	4	NULL	NULL
show tables in information_schema;
--> columns
--> schemata
--> tables
--> views
show tables in sys like 'c*';
--> columns_v2
--> commits
create table sys.mine (a int);
--> FAILED: read-only
drop view sys.commits;
--> FAILED: read-only
drop database sys cascade;
--> FAILED: read-only
insert into sys.version values (1, 'a', 'b');
--> FAILED: is a view

alter table sums add columns (n int);
alter table shop.orders drop partition (day='mon');
show changes from version 5 to 9;
--> removed	partition	shop.orders/day=mon	NULL
--> removed	files	shop.orders/day=mon	1 file(s), 9 bytes
--> changed	table	default.sums	columns: (total decimal(17,2)) -> (total decimal(17,2), n int); location: dfs:/user/hive/warehouse/totals -> dfs:/user/hive/warehouse/sums; name: default.totals -> default.sums
--> removed	files	default.sums	1 file(s), 5 bytes
--> added	files	default.sums	1 file(s), 5 bytes
show changes from version 0 to 9 for table shop.orders;
--> added	table	shop.orders	NULL
--> added	partition	shop.orders/day=tue	NULL
--> added	files	shop.orders/day=tue	1 file(s), 9 bytes
show changes from version 1 to 99;
--> FAILED: there is no version 99

create table `a/b` (n int);
select secret from `A/b`;
--> FAILED: secret
select secret from `a/bc`;
--> FAILED: a/bc
drop table `a/b` purge;
select statement from sys.failures where statement like '%secret%';
--> select secret from `a/bc`
