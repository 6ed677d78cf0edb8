create table t (n int, s string, x double) partitioned by (p int);
insert into t values (1, 'a', 0, 1), (9, 'z', 0, 1);
create index by_n on table t (n, s) as 'org.apache.hadoop.hive.ql.index.compact.CompactIndexHandler'
  with deferred rebuild idxproperties ('creator'='me') in table t_by_n stored as orc comment 'for lookups';
create index by_n on table t (s) as 'BITMAP';
--> FAILED: has an index by_n

create index other on table t (p) as 'COMPACT';
--> FAILED: there is no column p

create index by_x on table t (x) as 'BITMAP';
--> WARNING: an index does not speed up lookups of x double

insert into t values (2, 'b', 0, 2), (8, 'y', 0, 2), (5, 'two\nlines', 0, 3);
alter index by_n on t partition (p=1) rebuild;
select s from t where n in (1, 8) order by s;
--> a
--> y

select n from t where s = 'two';
--> 5
--> WARNING: 1 value was read as NULL: 'lines' in dfs:/user/hive/warehouse/t/p=3/000000_0 does not fit n int

alter table t change n m int cascade;
drop index by_x on t;
drop index if exists by_x on t;
show formatted index on t in default;
--> idx_name	tab_name	col_names	idx_tab_name	idx_type	comment
--> by_n	t	m, s	default__t_by_n__	compact	for lookups

select s from t where m = 9;
--> z

alter index by_m on t rebuild;
--> FAILED: did you mean by_n
