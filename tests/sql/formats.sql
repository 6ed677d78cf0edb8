-- Each partition keeps the format that it was written in.
create table mixed (n int, s string) partitioned by (f string);
insert into mixed partition (f='text') values (1, 'a');
alter table mixed set fileformat orc;
insert into mixed partition (f='orc') values (2, 'b');
alter table mixed set fileformat avro;
insert into mixed partition (f='avro') values (3, 'c');
alter table mixed set fileformat rcfile;
insert into mixed partition (f='rc') values (4, '');
alter table mixed set fileformat sequencefile;
insert into mixed partition (f='sequence') values (5, 'two\nlines');
alter table mixed set fileformat parquet;
alter table mixed change n n bigint;
alter table mixed add columns (added date);
select f, n, length(s), added from mixed order by n;
--> text	1	1	NULL
--> orc	2	1	NULL
--> avro	3	1	NULL
--> rc	4	0	NULL
--> sequence	5	9	NULL

-- A schema gives an Avro table its columns, and decides what it may hold.
insert overwrite directory '/schema' select '{"type": "record", "name": "tea", "fields": [{"name": "Id", "type": "int"},
  {"name": "kind", "type": {"type": "enum", "name": "kind", "symbols": ["GREEN", "BLACK"]}, "doc": "how it is dried"}]}';
create table teas stored as avro tblproperties ('avro.schema.url'='/schema/000000_0');
describe teas;
--> id                  	int                 	                    
--> kind                	string              	how it is dried     

insert into teas values (1, 'GREEN');
insert into teas values (null, 'GREEN');
--> FAILED: does not allow NULL in id

insert into teas values (2, 'RED');
--> FAILED: no symbol of its enum

alter table teas add columns (price int);
--> FAILED: come from its Avro schema

insert overwrite directory '/schema' select '{"type": "record", "name": "tea", "fields": [{"name": "id", "type": "long"},
  {"name": "price", "type": "double", "default": 2.5}]}';
alter table teas update columns;
select * from teas;
--> 1	2.5

-- LZO, by the input format's class and by Parquet's property.
create table packed (s string) stored as inputformat 'com.hadoop.mapred.DeprecatedLzoTextInputFormat'
  outputformat 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat';
insert into packed values ('a');
dfs -cp /schema/000000_0 /user/hive/warehouse/packed/000000_0.lzo.index;
select s, regexp_extract(input__file__name, '[^/]*$', 0) from packed;
--> a	000000_0.lzo

create table lzo_pages stored as parquet tblproperties ('parquet.compression'='LZO') as select * from packed;
select * from lzo_pages;
--> a

-- An RCFile of the other SerDe is converted by LOAD, and refused where it lies.
create table as_text (n int) row format serde 'org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe' stored as rcfile;
insert into as_text values (1), (10);
create external table misread (n int) stored as rcfile location '/user/hive/warehouse/as_text';
select n from misread;
--> FAILED: or try ColumnarSerDe

create table as_binary (n int) stored as rcfile;
load data inpath '/user/hive/warehouse/as_text/000000_0' into table as_binary;
--> WARNING: dfs:/user/hive/warehouse/as_text/000000_0 holds the rows of ColumnarSerDe, and was converted to the table's SerDe

select n from as_binary;
--> 1
--> 10

create table other_names (x int) stored as orc;
load data inpath '/user/hive/warehouse/mixed/f=orc' into table other_names;
--> FAILED: none of its columns (n, s) is the table's

create table binary_lines (n int) row format serde 'org.apache.hadoop.hive.serde2.lazybinary.LazyBinarySerDe';
insert into binary_lines values (9), (10);
--> FAILED: would be cut in two

create temporary table changing stored as orc tblproperties ('transactional'='true') as select 1 n;
insert into changing values (2), (3);
delete from changing where n = 2;
select n from changing order by n;
--> 1
--> 3

-- A dynamic key that the column list leaves out is NULL.
create table keyed (n int) partitioned by (k string);
insert into keyed (n) values (1);
show partitions keyed;
--> k=__HIVE_DEFAULT_PARTITION__

-- An Avro schema can hold comments.
create table noted stored as avro tblproperties ('avro.schema.literal'='/* A "licence". */ {"type": "record", "name": "r",
  "fields": [{"name": "link", "type": "string", "doc": "https://a/*b*/"}]} // The end.');
insert into noted values ('a');
describe noted;
--> link                	string              	https://a/*b*/      

-- The session can say how files are read, where their table does not.
create table named stored as parquet as select 1 a;
create external table renamed (b int) stored as parquet location '/user/hive/warehouse/named';
create table notes as select 'a#b' s;
select b, s from renamed, notes;
--> NULL	a#b

set parquet.column.index.access=true;
set textinputformat.record.delimiter=#;
select b, length(s) from renamed, notes order by 2;
--> 1	1
--> 1	2

create table parted (s string) partitioned by (p int);
insert into parted values ('a#b', 1);
alter table parted set fileformat orc;
alter table parted set tblproperties ('transactional'='true');
delete from parted where s = 'a';
--> FAILED: would be written back with line ends

create table by_hash (s string) tblproperties ('textinputformat.record.delimiter'='#');
insert into by_hash values ('a');
--> FAILED: can only be read

create external table versions (a int) stored as inputformat 'org.apache.hudi.hadoop.HoodieParquetInputFormat'
  outputformat 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat' location '/user/hive/warehouse/named';
select a from versions;
--> FAILED: cannot read or write the files of org.apache.hudi
