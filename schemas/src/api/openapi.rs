//! The OpenAPI 3.1 document.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Endpoint, Problem, endpoints};

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for endpoint in endpoints() {
        paths[endpoint.path][endpoint.method.to_lowercase()] = operation(&endpoint, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Skep", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }, { "password": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer" },
                "password": { "type": "http", "scheme": "basic", "description": "A user, with a password or a token." },
            },
            "schemas": generator.take_definitions(true),
        },
    })
}

fn operation(endpoint: &Endpoint, generator: &mut SchemaGenerator) -> Value {
    let mut operation = json!({
        "operationId": format!("{:?}", endpoint.operation),
        "summary": endpoint.summary,
        "parameters": parameters(endpoint, generator),
    });
    if endpoint.is_public {
        operation["security"] = json!([]);
    }
    if let Some((media_type, shape)) = endpoint.body {
        operation["requestBody"] =
            json!({ "required": true, "content": { media_type: { "schema": shape(generator) } } });
    }
    for (status, content) in &endpoint.answers {
        let response = &mut operation["responses"][status.to_string()];
        response["description"] = if *status == 202 { "Still running" } else { "Success" }.into();
        if let Some((media_type, shape)) = content {
            response["content"][media_type] = json!({ "schema": shape(generator) });
        }
    }
    let problem = json!({ "application/problem+json": { "schema": generator.subschema_for::<Problem>() } });
    operation["responses"]["default"] = json!({ "description": "An error", "content": problem });
    operation
}

fn parameters(endpoint: &Endpoint, generator: &mut SchemaGenerator) -> Vec<Value> {
    let mut parameters = Vec::new();
    for name in endpoint.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        let schema = match name {
            "id" => json!({ "type": "string", "format": "uuid" }),
            "version" => json!({ "type": "integer", "minimum": 0 }),
            "database" => json!({ "type": "string", "examples": ["default"] }),
            "table" => json!({ "type": "string", "examples": ["orders"] }),
            _ => json!({ "type": "string", "examples": ["dt=2024-01-01"] }),
        };
        parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
    }
    let query = endpoint.query.map(|shape| shape(generator).to_value()).unwrap_or_default();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        // A query leaves a parameter out; it has no null.
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.retain(|_, value| !value.is_null());
        for choices in schema.values_mut().filter_map(Value::as_array_mut) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
        let description = schema.shift_remove("description").unwrap_or_else(|| "".into());
        parameters.push(json!({ "name": name, "in": "query", "description": description, "schema": schema }));
    }
    let header = |(name, help): &(_, _)| json!({ "name": name, "in": "header", "description": help, "schema": { "type": "string" } });
    parameters.extend(endpoint.headers.iter().map(header));
    parameters
}
