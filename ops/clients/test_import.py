"""A warehouse that the real Hive made is imported, and a dump takes Skep's back there."""

from pathlib import Path

from harness import HOST, PEERS, WithServer, needs_peers, peer, peer_environment, run, table_of

MADE = """
create database shop comment 'teas'; use shop;
create table teas (id int, name string, tags array<string>) row format delimited fields terminated by ','
  collection items terminated by ':';
load data local inpath '{folder}/teas.csv' into table teas;
create table orders (id int, price decimal(5,2)) partitioned by (dt string) stored as orc;
insert into orders partition (dt='a:b') select id, id * 1.5 from teas;
alter table orders add partition (dt='old') partition (dt='far') location 'file://{folder}/far';
insert into orders partition (dt='far') select id, 9 from teas where id = 1;
create table copies stored as parquet as select id, name from teas;
create external table raw (line string) location 'file://{folder}/raw';
create view names (tea) as select upper(name) from teas;
create table doomed (n int);
"""
QUERIES = "".join(f"select * from shop.{table};" for table in ["teas", "orders", "copies", "raw", "names"])


def files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@needs_peers
class Import(WithServer):
    def test_there_and_back(self) -> None:
        skep, folder = self.skep, self.skep.folder
        (folder / "teas.csv").write_text("1,sencha,green:light\n2,assam,black\n")
        (folder / "raw").mkdir()
        (folder / "raw/lines").write_text("a line\n")

        def hive(script: str, url: str) -> list[list[str]]:
            command = [PEERS / "hive", "-S", "--hiveconf", f"hive.metastore.uris={url}", "-e", script]
            return sorted(table_of(run(command, peer_environment(folder))))

        with peer(folder, "hms") as port:
            url = f"thrift://{HOST}:{port}"
            expected = hive(MADE.format(folder=folder) + QUERIES, url)
            before = files(folder / "peers/warehouse")
            skep.command("import-metastore", url)
            self.assertEqual(len(expected), 10)
            self.assertEqual(sorted(skep.sql(QUERIES)), expected)
            self.assertEqual(files(folder / "peers/warehouse"), before)
            log = skep.command("log")
            skep.command("import-metastore", url)
            self.assertEqual(skep.command("log"), log)

            skep.sql("""
                use shop; create table own (n int) partitioned by (dt string) stored as parquet;
                insert into own partition (dt='a') values (7); alter table orders add partition (dt='own')""")
            changes = """
                use shop; drop table doomed; alter table teas add columns (origin string);
                alter table orders drop partition (dt='old'); alter table orders add partition (dt='new');"""
            expected = hive(changes + QUERIES, url)
            skep.command("import-metastore", url)
            self.assertEqual(sorted(skep.sql(QUERIES)), expected)
            listed = skep.sql("show tables in shop; show partitions shop.orders")
            self.assertEqual(
                " ".join(row[0] for row in listed), "copies names orders own raw teas dt=a%3Ab dt=far dt=new dt=own"
            )

        (folder / "dump.hql").write_text(skep.command("dump"))
        script = f"source {folder}/dump.hql; {QUERIES} select * from shop.own"
        fresh = table_of(run([PEERS / "hive", "-S", "-e", script], peer_environment(folder / "fresh")))
        self.assertEqual(sorted(fresh), sorted([*expected, ["7", "a"]]))
        self.assertEqual(hive(QUERIES, skep.metastore), expected)
