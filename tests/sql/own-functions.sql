create table t as select explode(array('a\tb', '\\N', null)) as s;

create temporary macro twice(x int) x * 2;
create temporary function shout as 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper';
create function doubled as 'twice';
select shout('a'), doubled('4');
--> A	8

create temporary macro square(x double) x * x;
select square(rand());
--> FAILED: anew for each use

-- Text goes to a program and comes back unchanged, whatever is in it.
create temporary function echo as 'program:cat';
select echo(s) <=> s from t;
--> true
--> true
--> true

create temporary function second as 'program:sed -u s/.*\t//';
select second(1, array(2.5));
--> [2.5]

create temporary function quits as 'program:true';
select quits(s) from t;
--> FAILED: true ended before it had answered

-- A Java class fails only where it is called.
add jar /nowhere/udfs.jar;
create temporary function legacy as 'com.example.Legacy';
select legacy(1);
--> FAILED: the Java class com.example.Legacy

drop function max;
--> FAILED: max is built in
