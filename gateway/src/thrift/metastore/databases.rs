//! Databases, and their functions.

use skep_runtime::rules;
use skep_schemas::catalog::{DatabaseId, Function};
use skep_schemas::{Database, Error, Result};
use skep_warehouse::Operation;

use super::objects::{CATALOG, HiveDatabase, Name, USER};
use super::{Call, tables};
use crate::thrift::patterns::Pattern;
use crate::thrift::wire::structs;

/// By their numbers, from 1.
const RESOURCE_KINDS: [&str; 3] = ["jar", "file", "archive"];

structs! {
    HiveFunction {
        1 name: Name, 2 database: Name, 3 class: String, 4 owner: String, 5 owner_kind: i32, 6 created_at: i32,
        7 language: i32, 8 resources: Vec<(i32, String)>, 9 catalog: String,
    }
}

pub fn names(call: &Call, pattern: &str) -> Result<Vec<String>> {
    let (pattern, names) =
        (Pattern::metastore(pattern)?, call.catalog.databases()?.into_iter().map(|database| database.name));
    Ok(names.filter(|name| pattern.matches(name)).collect())
}

pub fn get(call: &Call, name: &str) -> Result<HiveDatabase> {
    let mut database = call.database(name)?;
    database.location = call.session.tables_directory(&database)?;
    Ok(HiveDatabase::of(database, call.catalog.paths()))
}

impl HiveDatabase {
    /// A new database.
    pub fn database(&self, call: &Call) -> Result<Database> {
        rules::check_name("database", &self.name)?;
        let location = call.locate(Some(&self.location))?;
        Ok(Database {
            id: DatabaseId::generate(),
            name: self.name.0.clone(),
            comment: self.comment.clone(),
            location: location.map_or_else(|| call.session.database_directory(&self.name), Ok)?,
            owner: call.owner(&self.owner, None),
            properties: self.properties.clone(),
        })
    }
}

pub fn create(call: &Call, given: &HiveDatabase) -> Result<()> {
    if call.catalog.find_database(&given.name)?.is_some() {
        return Err(Error::already_exists(format!("Database {} already exists", &*given.name)));
    }
    call.commit(&*given.name, vec![Operation::CreateDatabase(given.database(call)?)])
}

pub fn alter(call: &Call, name: &str, given: &HiveDatabase) -> Result<()> {
    let before = call.database(name)?;
    if *given.name != *name {
        return Err(Error::invalid("a database cannot be renamed"));
    }
    let mut after = Database { id: before.id, ..given.database(call)? };
    if given.location.is_empty() || after.location == call.session.tables_directory(&before)? {
        after.location.clone_from(&before.location);
    }
    after.owner = call.owner(&given.owner, Some(&before.owner));
    after.properties.extend(before.properties.clone().into_iter().filter(|(key, _)| key.starts_with("skep.import.")));
    call.commit(name, vec![Operation::AlterDatabase { before, after }])
}

pub fn drop(call: &Call, name: &str, with_files: bool, cascade: bool) -> Result<()> {
    let contents = rules::database_removal(&call.catalog, call.database(name)?)?;
    if !cascade && contents.len() > 1 {
        return Err(Error::invalid(format!("Database {name} is not empty. One or more tables exist.")));
    }
    let operations = contents.into_iter().flat_map(|operation| match operation {
        Operation::DropTable(table) => tables::removal(table, with_files),
        operation => vec![operation],
    });
    call.commit(name, operations.collect())
}

impl HiveFunction {
    fn of(Function { database, name, class, resources, owner, created_at }: Function) -> Self {
        let number = |kind: &str| RESOURCE_KINDS.iter().position(|known| *known == kind).unwrap_or(0) as i32 + 1;
        Self {
            name: Name(name),
            database: Name(database),
            class,
            owner,
            owner_kind: USER,
            created_at: created_at as i32,
            language: 1,
            resources: resources.into_iter().map(|(kind, uri)| (number(&kind), uri)).collect(),
            catalog: CATALOG.to_owned(),
        }
    }

    pub fn function(&self, call: &Call) -> Result<Function> {
        rules::check_name("function", &self.name)?;
        let resource = |(number, uri): &(i32, String)| {
            let kind = (1..).zip(RESOURCE_KINDS).find(|(known, _)| known == number);
            let (_, kind) = kind.ok_or_else(|| Error::invalid(format!("there is no kind of resource {number}")))?;
            Ok((kind.to_owned(), uri.clone()))
        };
        Ok(Function {
            database: call.database(&self.database)?.name,
            name: self.name.0.clone(),
            class: self.class.clone(),
            resources: self.resources.iter().map(resource).collect::<Result<_>>()?,
            owner: call.owner(&self.owner, None),
            created_at: call.now,
        })
    }
}

pub fn functions(call: &Call) -> Result<Vec<HiveFunction>> {
    Ok(call.catalog.functions()?.into_iter().map(HiveFunction::of).collect())
}

pub fn function_names(call: &Call, database: &str, pattern: &str) -> Result<Vec<Name>> {
    let pattern = Pattern::metastore(pattern)?;
    let is_wanted = |function: &HiveFunction| *function.database == *database && pattern.matches(&function.name);
    Ok(functions(call)?.into_iter().filter(is_wanted).map(|function| function.name).collect())
}

/// Spark knows a missing function by these words.
pub fn find_function(call: &Call, database: &str, name: &str) -> Result<Function> {
    let (database, mut all) = (call.database(database)?.name, call.catalog.functions()?.into_iter());
    all.find(|function| function.database == database && function.name == name)
        .ok_or_else(|| Error::not_found(format!("Function {database}.{name} does not exist")))
}

pub fn get_function(call: &Call, database: &str, name: &str) -> Result<HiveFunction> {
    find_function(call, database, name).map(HiveFunction::of)
}

/// Drops a function, creates one, or puts one in another's place.
pub fn replace_function(call: &Call, old: Option<(&Name, &Name)>, new: Option<&HiveFunction>) -> Result<()> {
    let old = old.map(|(database, name)| find_function(call, database, name)).transpose()?;
    let read = |given: &HiveFunction| {
        let owner = call.owner(&given.owner, old.as_ref().map(|old| &*old.owner));
        given.function(call).map(|function| Function { owner, ..function })
    };
    let new = new.map(read).transpose()?;
    if let Some(new) = &new
        && find_function(call, &new.database, &new.name).is_ok_and(|taken| Some(&taken) != old.as_ref())
    {
        return Err(Error::already_exists(format!("Function {} already exists", new.name)));
    }
    let subject = old.iter().chain(&new).next().map(|function| format!("{}.{}", function.database, function.name));
    let operations = old.map(Operation::DropFunction).into_iter().chain(new.map(Operation::CreateFunction));
    call.commit(subject.unwrap_or_default(), operations.collect())
}
