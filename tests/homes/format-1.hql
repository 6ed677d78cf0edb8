-- What made format-1.tar.gz, which every later Skep must open. The last statement fails.
create database shop;
create table shop.orders (id int, amount decimal(7,2), tags array<string>, primary key (id) disable novalidate)
partitioned by (day string) stored as parquet tblproperties ('skep.retention'='forever');
insert into shop.orders partition (day='mon') select 1, 2.5, array('tea');
insert overwrite table shop.orders partition (day='mon') select 2, 5, array('cake');
create view shop.totals as select day, sum(amount) total from shop.orders group by day;
start transaction;
alter table shop.orders partition (day='mon') rename to partition (day='tue');
insert into shop.orders partition (day='tue') select id, amount, tags from shop.orders for system_version as of 3;
commit;
create table drafts tblproperties ('skep.retention'='forever') as select 'old' note;
alter table drafts rename to notes;
drop table notes;
create table secrets as select 'gone' secret;
drop table secrets purge;
create function shop.shout as 'upper';
select * from nowhere;
