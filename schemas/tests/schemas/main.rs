//! The JSON Schemas in `schemas/json` are generated from the types. `UPDATE_SCHEMAS=1` makes this test write them.

mod settings;

use schemars::schema_for;
use skep_schemas::{api, events, queues};

#[test]
fn the_generated_schemas_are_current() {
    let schemas = [
        ("commit", schema_for!(events::Commit)),
        ("problem", schema_for!(api::Problem)),
        ("queues", schema_for!(queues::QueueConfig)),
        ("session-info", schema_for!(api::SessionInfo)),
        ("session-request", schema_for!(api::SessionRequest)),
        ("statement-request", schema_for!(api::StatementRequest)),
        ("statement-result", schema_for!(api::StatementResult)),
    ];
    let schemas = schemas.map(|(name, schema)| (format!("{name}.schema"), schema.to_value()));
    for (name, schema) in schemas.into_iter().chain([("openapi".to_owned(), api::document())]) {
        let (path, text) = (format!("json/{name}.json"), serde_json::to_string_pretty(&schema).unwrap() + "\n");
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let stored = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(stored == text, "schemas/{path} is out of date: run this test with UPDATE_SCHEMAS=1");
    }
}
