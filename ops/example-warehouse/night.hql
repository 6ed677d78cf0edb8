-- A night in a small tea shop: raw text in, partitioned Parquet and a report out.
set hive.exec.dynamic.partition.mode=nonstrict;

create database shop;
use shop;

create table raw_orders (order_id bigint, placed timestamp, city string, items map<string,int>)
row format delimited fields terminated by '\t' collection items terminated by ',' map keys terminated by ':';
load data local inpath '${hivevar:data}/orders.tsv' into table raw_orders;

create table teas (tea string, price decimal(6,2)) row format delimited fields terminated by ',';
load data local inpath '${hivevar:data}/teas.csv' into table teas;

create table sales (order_id bigint, city string, tea string, amount decimal(10,2))
partitioned by (dt string) stored as parquet;

insert overwrite table sales partition (dt)
select o.order_id, o.city, o.tea, o.tins * t.price, to_date(o.placed)
from (select * from raw_orders lateral view explode(items) item as tea, tins) o
join teas t on t.tea = o.tea;

show partitions sales;

-- Each day's best seller.
set hive.cli.print.header=true;
select dt, tea, amount, cities
from (
  select dt, tea, sum(amount) as amount, sort_array(collect_set(city)) as cities,
         rank() over (partition by dt order by sum(amount) desc) as place
  from sales
  group by dt, tea
) days
where place = 1
order by dt;
