//! SELECT TRANSFORM, MAP and REDUCE.

use skep_functions::Typed;
use skep_hiveql::ast::{self, RowFormat};
use skep_operators::transform::{Transform, words};
use skep_schemas::access::Privilege;
use skep_schemas::{Column, Error, HiveType, Properties, Result};
use skep_storage::{Layout, TEXTFILE};
use skep_warehouse::Need;

use super::{Computed, Output, Planner, Rows};
use crate::plan::{Node, Slot};

impl Planner<'_> {
    /// Neither a view's reader nor its definer can run a program through the other.
    fn start_programs(&mut self) -> Result<()> {
        self.runs_programs = true;
        [self.snapshot, self.catalog()].iter().try_for_each(|it| it.require(Need::OnServer(Privilege::Execute)))
    }

    /// A call of a function that is bound to a program. A word that names an added file stands for that file.
    pub(super) fn program(&mut self, command: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let locate = |word: String| {
            let file = self.definitions.files().find(|path| path.file_name().is_some_and(|name| *name == *word));
            file.map_or(word, |path| path.display().to_string())
        };
        let words: Vec<String> = words(command).into_iter().map(locate).collect();
        self.start_programs()?;
        skep_functions::program(&words, arguments, self.call)
    }

    pub(super) fn transform(&mut self, transform: &ast::Transform, mut rows: Rows) -> Result<Rows> {
        let mut classes = transform.record_reader.iter().chain(&transform.record_writer);
        if let Some(class) = classes.find(|class| !class.contains("TextRecord")) {
            return Err(Error::unsupported(format!("TRANSFORM exchanges lines of text, and has no {class}")));
        }
        let mut computed = Computed::default();
        let mut arguments: Vec<Slot> = Vec::new();
        for output in &rows.outputs {
            let value = match output.slot.ty() {
                HiveType::Void => skep_functions::cast(output.slot.typed(), &HiveType::String, self.call)?,
                // With no row format, Hive sends nested values as JSON.
                ty if !ty.is_primitive() && transform.input_format.is_none() => {
                    skep_functions::printed(output.slot.typed(), self.call)?
                }
                _ => output.slot.typed(),
            };
            arguments.push(computed.slot(&mut self.slots, &output.name, value));
        }
        computed.apply(&mut rows.plan);
        let sent =
            arguments.iter().enumerate().map(|(index, slot)| Column::new(format!("_c{index}"), slot.ty().clone()));

        let unnamed = transform.columns.is_empty();
        let received = match unnamed {
            true => ["key", "value"].map(|name| Column::new(name, HiveType::String)).to_vec(),
            false => transform.columns.clone(),
        };
        let output = |column: &Column| Output {
            name: column.name.clone(),
            table: None,
            slot: self.slots.fresh(&column.name, column.ty.clone()),
        };
        let outputs: Vec<Output> = received.iter().map(output).collect();
        let variable =
            |(key, value): (&str, &str)| (key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), value.to_owned());
        let script = Transform {
            command: transform.script.clone(),
            input: layout(transform.input_format.as_ref(), sent.collect(), false),
            output: layout(transform.output_format.as_ref(), received, unnamed),
            files: self.definitions.files().cloned().collect(),
            environment: self.settings.all().into_iter().map(variable).collect(),
        };
        self.start_programs()?;
        let results = outputs.iter().map(|output| output.slot.clone()).collect();
        let node = Node::Transform { script: Box::new(script), arguments, results, is_reducer: self.has_distributed };
        Ok(Rows::new(rows.plan.then(node), outputs))
    }
}

fn layout(format: Option<&RowFormat>, columns: Vec<Column>, last_takes_rest: bool) -> Layout {
    let mut storage = TEXTFILE.storage(columns);
    let mut set = |key: &str, value: &str| storage.serde_properties.insert(key.to_owned(), value.to_owned());
    if format.is_none_or(|format| format.serde.is_none()) {
        set("serialization.format", "\t");
        set("field.delim", "\t");
    }
    set("serialization.last.column.takes.rest", &last_takes_rest.to_string());
    if let Some(format) = format {
        storage.serde_properties.extend(format.properties.clone());
        storage.serde = format.serde.clone().unwrap_or(storage.serde);
    }
    Layout::new(&storage, &Properties::new())
}
