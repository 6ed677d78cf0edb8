"""Beeline, and Hive's JDBC driver as DBeaver and DataGrip use it."""

from harness import HOST, PEERS, WithServer, java, needs_peers, peer_environment, run, table_of
from test_hiveserver import ENDLESS

SHOP = """
create database shop; use shop;
create table teas (id int, name varchar(20), price decimal(5,2), constraint tea primary key (id) disable novalidate)
  comment 'in stock' partitioned by (dt date);
create table orders (tea int, constraint of_tea foreign key (tea) references teas (id) disable novalidate);
create view names as select name from teas;
insert into teas partition (dt='2024-02-29') values (1, 'sencha', 4.5);
"""


@needs_peers
class Jdbc(WithServer):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.skep.sql(SHOP)

    def beeline(self, url: str, *words: str, check: bool = True) -> str:
        command = [PEERS / "beeline", "-u", f"jdbc:hive2://{HOST}:{url}", "--outputformat=tsv2", *words]
        return run(command, peer_environment(self.skep.folder), check)

    def test_beeline(self) -> None:
        port, http = self.skep.port, f"{self.skep.http_port}/shop;transportMode=http;httpPath=cliservice"
        for url in [f"{port}/shop", f"{port}/shop;auth=noSasl", http]:
            login = ["-n", "admin", "-p", self.skep.token, "--hivevar", "wanted=1"]
            shown = self.beeline(url, *login, "-e", "select * from teas where id = ${wanted};")
            expected = [["teas.id", "teas.name", "teas.price", "teas.dt"], ["1", "sencha", "4.50", "2024-02-29"]]
            self.assertEqual(table_of(shown), expected, url)

    def test_a_name_alone_is_refused_with_the_remedy(self) -> None:
        said = self.beeline(f"{self.skep.port}", "-n", "me", "-e", "select 1;", check=False)
        self.assertIn("skep.trust.user.names=true", said)

    def test_a_walk_through_the_metadata(self) -> None:
        url = f"jdbc:hive2://{HOST}:{self.skep.port}/shop"
        found = {
            row[0]: row[1]
            for row in table_of(java(self.skep.folder, "Walk.java", url, "admin", self.skep.token, ENDLESS))
        }
        self.assertIn("INT, BIGINT, FLOAT", found.pop("types"))
        expected = {
            "product": "Apache Hive 3.1.3",
            "catalogs": "",
            "schemas": "default, shop",
            "table types": "MATERIALIZED_VIEW, TABLE, VIEW",
            "tables": "names VIEW null, orders TABLE null, teas TABLE in stock",
            "views": "shop names",
            "columns": "1 id INT 4 10 NO, 2 name VARCHAR 12 20 YES, 3 price DECIMAL(5,2) 3 5 YES, 4 dt DATE 91 10 YES",
            "primary keys": "id 1 tea",
            "foreign keys": "tea id of_tea",
            "functions": "explode 2",
            "price": "teas.price 5 2",
            "rows": "sencha 4.50 2024-02-29",
            "has result": "false",
            "error": "42S02 10001",
            "timeout": "yes",
        }
        self.assertEqual(found, expected)
