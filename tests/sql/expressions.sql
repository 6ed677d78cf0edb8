set time zone Asia/Shanghai;
select cast('2020-01-01 00:00:00 UTC' as timestamp with local time zone), printf('%tT %<tz', 0L);
--> 2020-01-01 08:00:00.0 Asia/Shanghai	08:00:00 +0800

SET TIME ZONE 'UTC';
set hive.local.time.zone;
--> hive.local.time.zone=UTC

-- A volatile value is drawn once, however often a function looks at it.
select min(nullif(cast(rand() * 2 as int), 0)), min(field(cast(rand() * 2 as int), 0, 1)),
  min(cast(cast(rand() * 2 as int) as string) like any ('0%', '1%')), max(rand() between 0.6 and 0.4)
from (select explode(split(space(300), ' '))) t;
--> 1	1	true	false

-- An operand that can fail is evaluated only where it is needed, which takes a copy of the one before it.
select nvl(s, printf('%d', s)), nvl(nullif(s, s), printf('%s!', s)) from (select explode(array('a')) s) t;
--> a	a!

select nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(nvl(s
, printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s))
, printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s)), printf(s))
from (select explode(array('a')) s) t;
--> FAILED: expands to more than 20000 operations
