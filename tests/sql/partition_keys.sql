-- A number is found however its directory spells it.
create table t (n int) partitioned by (a int, b bigint);
set hive.typecheck.on.insert=false;
insert into t partition (a='7', b='1') values (1);
insert into t partition (a='07', b='1') values (2);
insert into t partition (a='7.0', b='1') values (4);
insert into t partition (a='7', b='+1') values (8);
insert into t partition (a='7', b='1.5') values (16);
insert into t partition (a='70', b='1') values (32);
insert into t partition (a='7', b='10') values (64);
insert into t partition (a='-7', b='00') values (128);
select count(*), sum(n) from t where a = 7 and b = 1;
--> 5	31
select sum(n) from t where a = 7;
--> 95
select n from t where a = -7 and b = 0;
--> 128
