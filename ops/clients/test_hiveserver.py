"""PyHive, SQLAlchemy and impyla."""

import datetime
import os
import ssl
import tempfile
import unittest
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest import mock

import sqlalchemy
from harness import HOST, WithServer, run, skep, until
from impala import dbapi as impyla
from impala.error import HiveServer2Error
from pyhive import exc, hive
from TCLIService.ttypes import TOperationState
from thrift.transport.TTransport import TTransportException

ENDLESS = "select max(i0 + i7) from (select 1) t " + " ".join(
    f"lateral view posexplode(split(space(29), ' ')) v{n} as i{n}, s{n}" for n in range(8)
)
TEAS = """
create database shop;
create table shop.teas (id int, name string comment 'as on the tin', price decimal(5,2), tags array<string>)
  partitioned by (dt string);
insert into shop.teas partition (dt='a') select 1, 'sencha', 4.5, array('green');
create view shop.names as select name from shop.teas;
create user ann identified by 'a long password';
grant select on shop.names to user ann;
"""


class Shop(WithServer):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.skep.sql(TEAS)


class PyHive(Shop):
    def cursor(self, **options: object) -> Any:
        options = {"username": "admin", "password": self.skep.token, "auth": "LDAP"} | options
        return self.enterContext(closing(hive.connect(HOST, self.skep.port, **options))).cursor()

    def test_every_type_and_its_null(self) -> None:
        values = {
            "true": True,
            "1Y": 1,
            "2S": 2,
            "3": 3,
            "4L": 4,
            "cast(0.1 as float)": 0.1,
            "0.25D": 0.25,
            "cast(1.5 as decimal(5,2))": Decimal("1.50"),
            "'thé'": "thé",
            "cast('a' as char(3))": "a  ",
            "unhex('00ff')": b"\x00\xff",
            "date '2024-02-29'": "2024-02-29",
            "timestamp '2024-02-29 12:00:01.5'": datetime.datetime(2024, 2, 29, 12, 0, 1, 500000),
            "array(1, null)": "[1,null]",
            "map('a', 1)": '{"a":1}',
            "named_struct('a', 'b')": '{"a":"b"}',
            "null": None,
        }
        cursor = self.cursor()
        columns = ", ".join(f"if(n = 9, {value}, null)" for value in values)
        cursor.execute(f"select {columns} from (select posexplode(split(space(10), ' ')) as (n, s)) t")
        nulls = (None,) * len(values)
        self.assertEqual(cursor.fetchall(), [nulls] * 9 + [tuple(values.values()), nulls])

    def test_names_and_settings(self) -> None:
        cursor = self.cursor(database="shop", configuration={"a.b": "c"})
        cursor.execute("select *, id + 1 from teas")
        names = ["teas.id", "teas.name", "teas.price", "teas.tags", "teas.dt", "_c1"]
        self.assertEqual([column[0] for column in cursor.description][:5], names[:5])
        cursor.execute("select '${hiveconf:a.b}', current_user(), current_database()")
        self.assertEqual(cursor.fetchall(), [("c", "admin", "shop")])
        cursor.execute("create temporary table mine (n int)")
        self.assertIsNone(cursor.description)

    def test_many_fetches(self) -> None:
        cursor = self.cursor()
        cursor.arraysize = 777
        cursor.execute(
            "select n, if(n % 7 = 0, null, n) from (select posexplode(split(space(19999), ' ')) as (n, s)) t"
        )
        self.assertEqual(cursor.fetchall(), [(n, n if n % 7 else None) for n in range(20000)])

    def test_polling_logs_and_cancel(self) -> None:
        cursor = self.cursor()
        cursor.execute(ENDLESS, async_=True)
        status = cursor.poll()
        self.assertEqual(status.operationState, TOperationState.RUNNING_STATE)
        self.assertIn("Cumulative CPU", status.progressUpdateResponse.footerSummary)
        self.assertIn("Executing command(queryId=", cursor.fetch_logs()[0])
        cursor.cancel()
        self.assertEqual(cursor.poll().operationState, TOperationState.CANCELED_STATE)
        cursor.execute("select count(*) from shop.teas", async_=True)
        until(lambda: cursor.poll().operationState == TOperationState.FINISHED_STATE)
        self.assertEqual(cursor.fetchall(), [(1,)])

    def test_a_running_statement_says_whether_it_has_a_result(self) -> None:
        cursor = self.cursor()
        for start, has_result in [("", True), ("explain analyze", True), ("create table never as", False)]:
            cursor.execute(f"{start} {ENDLESS}", async_=True)
            self.assertEqual(cursor.description is not None, has_result, start)
            cursor.cancel()

    def test_errors(self) -> None:
        cursor = self.cursor()
        for sql, state, words in [
            ("select * from nothing", "42S02", r"SemanticException \[Error 10001\]: Line 1:15 Table not found nothing"),
            ("describe no.thing", "42S02", "Table not found no.thing"),
            ("show tables in nowhere", "42000", "Database 'nowhere' not found"),
            ("select 1 +", "42000", "ParseException line 1:"),
            ("select assert_true(id = 2) from shop.teas", "08S01", "Error while processing statement"),
        ]:
            with self.subTest(sql), self.assertRaises(exc.OperationalError) as raised:
                cursor.execute(sql)
            status = raised.exception.args[0].status
            self.assertEqual(status.sqlState, state)
            self.assertRegex(status.errorMessage, words)

    def test_users(self) -> None:
        cursor = self.cursor(username="ann", password="a long password")
        cursor.execute("select * from shop.names")
        self.assertEqual(cursor.fetchall(), [("sencha",)])
        with self.assertRaisesRegex(exc.OperationalError, "HiveAccessControlException"):
            cursor.execute("select * from shop.teas")
        with self.assertRaisesRegex(TTransportException, "skep.trust.user.names=true"):
            hive.connect(HOST, self.skep.port, username="ann")

    def test_sqlalchemy(self) -> None:
        sqlalchemy.dialects.registry.register("hive", "pyhive.sqlalchemy_hive", "HiveDialect")
        engine = sqlalchemy.create_engine(f"hive://admin:{self.skep.token}@{HOST}:{self.skep.port}/shop?auth=LDAP")
        self.addCleanup(engine.dispose)
        inspector = sqlalchemy.inspect(engine)
        self.assertEqual(inspector.get_schema_names(), ["default", "shop"])
        self.assertEqual(inspector.get_table_names(), ["names", "teas"])
        self.assertFalse(inspector.has_table("nothing"))
        self.assertFalse(inspector.has_table("nothing", schema="shop"))
        self.assertEqual(inspector.get_indexes("teas")[0]["column_names"], ["dt"])
        teas = sqlalchemy.Table("teas", sqlalchemy.MetaData(), autoload_with=engine)
        self.assertEqual(teas.columns.keys(), ["id", "name", "price", "tags", "dt"])
        cups = sqlalchemy.Table("cups", teas.metadata, sqlalchemy.Column("n", sqlalchemy.Integer), schema="default")
        with engine.connect() as connection:
            cups.create(connection)
            connection.execute(cups.insert().values(n=3))
            self.assertEqual(connection.execute(cups.select()).fetchall(), [(3,)])
            found = connection.execute(sqlalchemy.select(teas.c.price).where(teas.c.name == "sencha"))
            self.assertEqual(found.fetchall(), [(Decimal("4.50"),)])


class Impyla(Shop):
    def cursor(self, port: int, user: str = "admin", password: str = "", **options: object) -> Any:
        secret = password or self.skep.token
        connection = impyla.connect(HOST, port, user=user, password=secret, auth_mechanism="PLAIN", **options)
        return self.enterContext(closing(self.enterContext(closing(connection)).cursor()))

    def test_both_transports(self) -> None:
        over_http = self.cursor(self.skep.http_port, use_http_transport=True, http_path="cliservice", database="shop")
        for cursor in [self.cursor(self.skep.port, database="shop"), over_http]:
            cursor.execute("select id, price, '${a}' from teas where name = %s", ["sencha"], configuration={"a": "b"})
            self.assertEqual(cursor.fetchall(), [(1, Decimal("4.50"), "b")])
            cursor.execute("set a")
            self.assertEqual(cursor.fetchall(), [("a is undefined",)])
            with self.assertRaisesRegex(HiveServer2Error, "Table not found nothing"):
                cursor.execute("select * from nothing")

    def test_metadata(self) -> None:
        cursor = self.cursor(self.skep.port)
        self.assertTrue(cursor.ping())
        self.assertTrue(cursor.database_exists("shop"))
        self.assertTrue(cursor.table_exists("teas", "shop"))
        columns = [("id", "INT"), ("name", "STRING"), ("price", "DECIMAL(5,2)"), ("tags", "array<string>")]
        self.assertEqual(cursor.get_table_schema("teas", "shop"), [*columns, ("dt", "STRING")])
        cursor.get_functions()
        self.assertIn("concat_ws", [row[2] for row in cursor.fetchall()])

    def test_metadata_follows_grants(self) -> None:
        cursor = self.cursor(self.skep.port, "ann", "a long password")
        cursor.get_tables()
        self.assertEqual([row[1:4] for row in cursor.fetchall()], [("shop", "names", "VIEW")])


class Settings(unittest.TestCase):
    def test_names_with_no_password(self) -> None:
        with skep("skep.trust.user.names=true") as server:
            for auth in ["NONE", "NOSASL"]:
                with closing(hive.connect(HOST, server.port, username="me", auth=auth)) as connection:
                    cursor = connection.cursor()
                    cursor.execute("select current_user()")
                    self.assertEqual(cursor.fetchall(), [("me",)])

    def test_tls(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", certificate])
        with skep("hive.server2.use.SSL=true", f"skep.tls.key={key}", f"skep.tls.certificate={certificate}") as server:
            login = {"user": "admin", "password": server.token, "auth_mechanism": "PLAIN"}
            http = {"port": server.http_port, "use_http_transport": True, "http_path": "cliservice"}
            self.enterContext(mock.patch.dict(os.environ, SSL_CERT_FILE=str(certificate)))
            for way in [{"port": server.port, "ca_cert": str(certificate)}, http]:
                connection = impyla.connect("localhost", use_ssl=True, **login, **way)
                with closing(connection), closing(connection.cursor()) as cursor:
                    cursor.execute("select 1")
                    self.assertEqual(cursor.fetchall(), [(1,)])
            with self.assertRaises((TTransportException, ssl.SSLError, OSError)):
                hive.connect(HOST, server.port, username="admin", password=server.token, auth="LDAP")
