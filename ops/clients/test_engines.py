"""Spark and Trino on Skep's catalog. Each of the three reads what the others wrote."""

import json
import urllib.request
from contextlib import suppress

import trino
from harness import HOST, PEERS, WithServer, needs_peers, peer, peer_environment, run, table_of, until

READ = "select n, name, dt from lake.{} order by n"


def rows(text: str) -> list[list[str]]:
    return [row.split() for row in text.split(", ")]


def has_started(port: int) -> bool:
    with suppress(OSError, ValueError), urllib.request.urlopen(f"http://{HOST}:{port}/v1/info") as answer:
        return not json.load(answer)["starting"]
    return False


@needs_peers
class Engines(WithServer):
    def spark(self, script: str) -> list[list[str]]:
        command = [PEERS / "spark-sql", "--metastore", self.skep.metastore, "-e", script]
        return table_of(run(command, peer_environment(self.skep.folder)))

    def trino(self, port: int, *statements: str) -> list[list[str]]:
        found = []
        with trino.dbapi.connect(HOST, port, "tess", catalog="hive") as connection:
            for statement in statements:
                answer = connection.cursor().execute(statement).fetchall()
                found += [list(map(str, row)) for row in answer if statement.startswith("select")]
        return found

    def test_three_engines_share_a_warehouse(self) -> None:
        self.skep.sql("""
            create database lake; use lake;
            create table by_skep (n int, name string) partitioned by (dt string) stored as parquet
              tblproperties ('transactional'='true');
            insert into by_skep partition (dt='a') values (1, 'old'); update by_skep set name = 'skep';
            create view names as select name from by_skep""")
        seen = self.spark("""
            create table lake.draft (n int) partitioned by (dt string) stored as parquet;
            alter table lake.draft add columns (name string);
            insert into lake.draft partition (dt='a') values (1, 'spark');
            insert into lake.draft partition (dt='x') values (2, 'spark');
            insert into lake.draft partition (dt='gone') values (9, 'spark');
            alter table lake.draft partition (dt='x') rename to partition (dt='b');
            alter table lake.draft drop partition (dt='gone');
            alter table lake.draft rename to lake.by_spark;
            alter table lake.by_spark set tblproperties ('checked'='yes');
            analyze table lake.by_spark compute statistics;
            create table lake.native using parquet partitioned by (dt) as select 1 as n, 'spark' as name, 'a' as dt;
            create table lake.lines using json as select 1 as n;
            create table lake.spark_gone (n int) partitioned by (dt string); drop table lake.spark_gone;
            create view lake.spark_view as select n from lake.by_spark where dt = 'b';
            insert into lake.by_skep partition (dt='a') values (2, 'spark');
            select n, name, dt from lake.by_skep where dt = 'a' and n = 1;
            select count(*) from lake.names""")
        self.assertEqual(seen, rows("1 skep a, 2"))
        self.assertEqual(self.skep.sql(READ.format("by_spark")), rows("1 spark a, 2 spark b"))
        self.assertEqual(self.skep.sql(READ.format("native") + "; select * from lake.spark_view"), rows("1 spark a, 2"))
        self.assertIn("has the format json", self.skep.command("-e", "select * from lake.lines", check=False))

        with peer(self.skep.folder, "trino", "--metastore", self.skep.metastore) as port:
            until(lambda: has_started(port))
            seen = self.trino(
                port,
                "create table lake.draft (n int, dt varchar) with (format='PARQUET', partitioned_by=array['dt'])",
                "alter table lake.draft add column name varchar",
                "insert into lake.draft (n, name, dt) values (1, 'trino', 'a'), (9, 'trino', 'gone')",
                "insert into lake.draft (n, name, dt) values (2, 'trino', 'a')",
                "delete from lake.draft where dt = 'gone'",
                "alter table lake.draft rename to lake.by_trino",
                "comment on table lake.by_trino is 'checked'",
                "analyze lake.by_trino",
                "create table lake.copied as select n, name, dt from lake.by_spark",
                "create table lake.trino_gone with (partitioned_by=array['dt']) as select 1 as n, 'a' as dt",
                "drop table lake.trino_gone",
                "create view lake.trino_view as select 1 as n",
                "create or replace view lake.trino_view as select 7 as n",
                "insert into lake.by_skep values (3, 'trino', 'b')",
                READ.format("by_skep"),
                READ.format("by_spark"),
                "select * from lake.trino_view",
                "select table_name from information_schema.tables where table_schema = 'lake' and table_name like 'by%' order by 1",
            )
        shared = "1 skep a, 2 spark a, 3 trino b"
        self.assertEqual(seen, rows(f"{shared}, 1 spark a, 2 spark b, 7, by_skep, by_spark, by_trino"))
        script = f"{READ.format('by_trino')}; {READ.format('by_skep')}; {READ.format('copied')}"
        expected = rows(f"1 trino a, 2 trino a, {shared}, 1 spark a, 2 spark b")
        self.assertEqual(self.skep.sql(script), expected)
        self.assertEqual(self.spark(script), expected)

        for table, calls in {
            "by_spark": ["create_table", "add_partition", "rename_partition", "drop_partition", "alter_table"],
            "by_trino": ["create_table", "add_partition", "alter_partition", "drop_partition", "alter_table"],
        }.items():
            history = self.skep.command("-S", "-e", f"show history for table lake.{table}")
            self.assertEqual([call for call in calls if call not in history], [], history)
        self.assertRegex(self.skep.command("-S", "-e", "show history"), "drop_table.* lake.trino_gone")
        self.skep.command("verify")
