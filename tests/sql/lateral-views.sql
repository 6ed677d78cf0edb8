create table t as
select 1 as id, array('a', 'b') as tags, '{"n":1,"m":{"x":"y"}}' as doc
union all select 2, if(false, array(''), null), 'broken';

select id, pos, tag from t lateral view outer posexplode(tags) e as pos, tag order by id, pos;
--> 1	0	a
--> 1	1	b
--> 2	NULL	NULL

select n, get_json_object(doc, '$.m.x') from t lateral view json_tuple(doc, 'n') j as n where n is not null;
--> 1	y

select explode(map('k', 1)) as (key, value);
--> k	1

select id, explode(tags) from t;
--> FAILED: use a LATERAL VIEW

select transform (id, tags[0]) using 'tr a-z A-Z' as (id int, tag) from t where id = 1;
--> 1	A

select transform (id) using 'false' from t;
--> FAILED: 'false' ended with

select transform (tags) using 'cat' as (json) from t where id = 1;
--> ["a","b"]

-- Rows come as they are asked for, however many the lists would make together.
select count(*) from (
  select a, b, c from (select split(space(9999), ' ') as list from t) s
  lateral view explode(list) x as a lateral view explode(list) y as b lateral view explode(list) z as c limit 20000
) few;
--> 20000
