//! Every operation of the API. The server takes its routes from this list, and the OpenAPI document its paths.

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::*;
use crate::Database;

pub(super) type Shape = fn(&mut SchemaGenerator) -> Schema;

pub struct Endpoint {
    pub operation: Operation,
    pub method: &'static str,
    /// `{partition}` may have slashes in it.
    pub path: &'static str,
    /// Whether it needs no token. Nothing of the warehouse shows in those that do not.
    pub is_public: bool,
    pub(super) summary: &'static str,
    pub(super) query: Option<Shape>,
    pub(super) body: Option<(&'static str, Shape)>,
    pub(super) headers: Vec<(&'static str, &'static str)>,
    /// A status, and the media type and shape of what comes with it.
    pub(super) answers: Vec<(u16, Option<(&'static str, Shape)>)>,
}

const JSON: &str = "application/json";

impl Endpoint {
    fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some((JSON, SchemaGenerator::subschema_for::<T>)), ..self }
    }

    fn file(self) -> Self {
        let bytes: Shape = |_| schemars::json_schema!({ "type": "string", "format": "binary" });
        Self { body: Some(("application/octet-stream", bytes)), ..self }
    }

    fn gives<T: JsonSchema>(mut self, status: u16) -> Self {
        self.answers.push((status, Some((JSON, SchemaGenerator::subschema_for::<T>))));
        self
    }

    fn streams(mut self, media_type: &'static str) -> Self {
        self.answers.push((200, Some((media_type, |_| schemars::json_schema!({})))));
        self
    }

    fn rows(self) -> Self {
        let streamed = Format::ALL.into_iter().filter(|format| *format != Format::Json);
        streamed.map(Format::media_type).fold(self.gives::<StatementResult>(200), Self::streams)
    }

    fn gives_nothing(mut self) -> Self {
        self.answers.push((204, None));
        self
    }

    fn header(mut self, name: &'static str, help: &'static str) -> Self {
        self.headers.push((name, help));
        self
    }

    fn keyed(self) -> Self {
        self.header("Idempotency-Key", "Makes a repeated request take effect once, even across a crash.")
    }

    fn changes(self, status: u16) -> Self {
        self.keyed().gives::<Changed>(status)
    }

    fn public(self) -> Self {
        Self { is_public: true, ..self }
    }
}

macro_rules! operations {
    ($($name:ident = $method:ident $path:literal, $summary:literal, |$it:ident| $more:expr;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Operation {
            $(#[doc = $summary] $name),*
        }

        pub fn endpoints() -> Vec<Endpoint> {
            vec![$({
                let $it = Endpoint {
                    operation: Operation::$name,
                    method: stringify!($method),
                    path: $path,
                    is_public: false,
                    summary: $summary,
                    query: None,
                    body: None,
                    headers: Vec::new(),
                    answers: Vec::new(),
                };
                $more
            }),*]
        }
    };
}

operations! {
    Run = POST "/v1/statements", "Run a statement or a script",
        |it| it.body::<StatementRequest>().keyed().rows().gives::<StatementStatus>(202);
    ListRequests = GET "/v1/statements", "List the requests that have not ended",
        |it| it.gives::<Vec<StatementStatus>>(200);
    ShowRequest = GET "/v1/statements/{id}", "See how a request stands, or wait for its end",
        |it| it.query::<WaitQuery>().gives::<StatementStatus>(200);
    ShowPlan = GET "/v1/statements/{id}/plan", "See the plan that a request is running, and how far it has come",
        |it| it.gives::<PlanProgress>(200);
    ReadResult = GET "/v1/statements/{id}/result", "Read the rows of a request that succeeded",
        |it| it.query::<ResultQuery>().rows();
    CancelRequest = POST "/v1/statements/{id}/cancel", "Cancel a request, and wait until it has stopped",
        |it| it.gives::<StatementStatus>(200);
    ForgetRequest = DELETE "/v1/statements/{id}", "Cancel a request, and forget it with its rows and its key",
        |it| it.gives_nothing();

    OpenSession = POST "/v1/sessions", "Open a session", |it| it.body::<SessionRequest>().gives::<SessionInfo>(201);
    ShowSession = GET "/v1/sessions/{id}", "See a session, which also keeps it alive", |it| it.gives::<SessionInfo>(200);
    CloseSession = DELETE "/v1/sessions/{id}", "Close a session, and cancel its requests", |it| it.gives_nothing();

    ListDatabases = GET "/v1/databases", "List the databases", |it| it.query::<ReadQuery>().gives::<Listing<Database>>(200);
    CreateDatabase = POST "/v1/databases", "Create a database", |it| it.body::<NewDatabase>().changes(201);
    ShowDatabase = GET "/v1/databases/{database}", "See a database", |it| it.query::<ReadQuery>().gives::<Database>(200);
    AlterDatabase = PATCH "/v1/databases/{database}", "Set a database's properties",
        |it| it.body::<PropertiesChange>().changes(200);
    DropDatabase = DELETE "/v1/databases/{database}", "Drop a database", |it| it.query::<DropQuery>().changes(200);
    ListTables = GET "/v1/databases/{database}/tables", "List the names of the tables and views",
        |it| it.query::<ReadQuery>().gives::<Listing<String>>(200);
    CreateTable = POST "/v1/databases/{database}/tables", "Create a table", |it| it.body::<NewTable>().changes(201);
    ShowTable = GET "/v1/databases/{database}/tables/{table}", "See a table or a view",
        |it| it.query::<ReadQuery>().gives::<TableInfo>(200);
    AlterTable = PATCH "/v1/databases/{database}/tables/{table}", "Set a table's properties",
        |it| it.body::<PropertiesChange>().changes(200);
    DropTable = DELETE "/v1/databases/{database}/tables/{table}", "Drop a table", |it| it.changes(200);
    Upload = POST "/v1/databases/{database}/tables/{table}/files", "Load the body into a table, as LOAD DATA does",
        |it| it.query::<UploadQuery>().file().changes(201);
    ListPartitions = GET "/v1/databases/{database}/tables/{table}/partitions", "List partitions, or wait for one",
        |it| it.query::<PartitionsQuery>().gives::<Listing<PartitionInfo>>(200);
    AddPartition = POST "/v1/databases/{database}/tables/{table}/partitions", "Add a partition",
        |it| it.body::<NewPartition>().changes(201);
    ShowPartition = GET "/v1/databases/{database}/tables/{table}/partitions/{partition}", "See a partition, or wait for it",
        |it| it.query::<WaitQuery>().gives::<PartitionInfo>(200);
    DropPartition = DELETE "/v1/databases/{database}/tables/{table}/partitions/{partition}", "Drop a partition",
        |it| it.changes(200);

    History = GET "/v1/history", "List commits, newest first, as SHOW HISTORY does",
        |it| it.query::<HistoryQuery>().gives::<StatementResult>(200);
    Diff = GET "/v1/diff", "List what changed between two versions, as SHOW CHANGES does",
        |it| it.query::<DiffQuery>().gives::<StatementResult>(200);
    Lineage = GET "/v1/versions/{version}/lineage", "List what a commit read", |it| it.gives::<StatementResult>(200);
    Revert = POST "/v1/versions/{version}/revert", "Take a commit back", |it| it.changes(200);
    RestoreTable = POST "/v1/databases/{database}/tables/{table}/restore", "Make a table as it was at a version",
        |it| it.body::<Restoration>().changes(200);
    UndropTable = POST "/v1/databases/{database}/tables/{table}/undrop", "Bring back a dropped table", |it| it.changes(200);
    UndropDatabase = POST "/v1/databases/{database}/undrop", "Bring back a dropped database", |it| it.changes(200);

    Events = GET "/v1/events", "Follow the log, by long poll or as server-sent events",
        |it| it.query::<EventsQuery>().header("Last-Event-ID", "In place of `after`.").gives::<Events>(200)
            .streams("text/event-stream");
    Queues = GET "/v1/queues", "List the queues, and what each user has used of them", |it| it.gives::<Vec<QueueInfo>>(200);
    Metrics = GET "/metrics", "Read the metrics, in Prometheus's format", |it| it.streams("text/plain");
    Health = GET "/v1/health", "See whether the server is alive", |it| it.public().gives::<Health>(200);
    Ready = GET "/v1/ready", "See whether the server takes work", |it| it.public().gives::<Health>(200);
    Document = GET "/v1/openapi.json", "Read this document", |it| it.public().streams(JSON);
    Viewer = GET "/v1/docs", "Browse this document", |it| it.public().streams("text/html");
}
