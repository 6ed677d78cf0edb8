//! A name in FROM: a CTE, a view or a table, and TABLESAMPLE.

use std::sync::Arc;

use skep_functions::Typed;
use skep_hiveql::ast::{self, Ident, ObjectName};
use skep_operators::scan::Source;
use skep_schemas::catalog::{BucketingVersion, ViewDefinition};
use skep_schemas::{Column, Error, HiveType, Partition, PartitionName, Result, Table, TableKind};

use super::scope::{Names, Reach};
use super::select::Item;
use super::{Planner, Rows, within};
use crate::plan::{Node, Plan};
use crate::scan::{Sample, Scan};

const VIRTUAL_COLUMNS: [(&str, HiveType, Source); 2] = [
    ("input__file__name", HiveType::String, Source::FileName),
    ("block__offset__inside__file", HiveType::BigInt, Source::Offset),
];

impl Planner<'_> {
    pub(super) fn table(
        &mut self,
        name: &ObjectName,
        alias: &Ident,
        sample: Option<&ast::Sample>,
        properties: &[(String, String)],
    ) -> Result<(Plan, Names)> {
        let derived = |rows: Rows| match sample {
            Some(_) => Err(Error::invalid("TABLESAMPLE needs a table, not a view or a CTE")),
            None => Ok((rows.plan, Names::of_outputs(alias, &rows.outputs)?)),
        };
        if name.database.is_none()
            && let Some(rows) = self.cte(&name.name)?
        {
            return derived(rows);
        }
        let full_name = name.resolve(&self.database);
        let loose = self.loose_files.take_if(|(table, _)| table.name == full_name);
        let mut table = match &loose {
            Some((table, _)) => table.clone(),
            None => self.look_up(&full_name, name)?,
        };
        if skep_warehouse::is_system(&full_name.database) {
            return derived(self.system_table(full_name)?);
        }
        table.check_native().map_err(|error| error.at(name.span))?;
        if let Some(view) = table.view.as_ref().filter(|_| table.kind == TableKind::View) {
            return derived(
                self.view(&table, view).map_err(|error| within(error, &format!("the view {}", table.name)))?,
            );
        }
        if !properties.is_empty() {
            Arc::make_mut(&mut table).properties.extend(properties.iter().cloned());
        }
        self.bucketing.get_or_insert(table.bucketing_version());

        let stored = table.storage.columns.iter().enumerate().map(|(index, column)| (column, Source::Stored(index)));
        let keys = table.partition_keys.iter().enumerate().map(|(index, key)| (key, Source::PartitionKey(index)));
        let columns = stored.chain(keys).map(|(column, source)| (column.name.as_str(), column.ty.clone(), source));
        let mut names = Names::default();
        let mut scan = Scan::of(table.clone());
        scan.snapshot = self.past.clone().or_else(|| self.lent.clone());
        for (name, ty, source) in columns.chain(VIRTUAL_COLUMNS) {
            let slot = self.slots.fresh(name, ty);
            let reach =
                if matches!(source, Source::FileName | Source::Offset) { Reach::ByName } else { Reach::Everywhere };
            names.add(Some(&alias.name), name, slot.typed(), reach);
            scan.keys.extend(matches!(source, Source::PartitionKey(_)).then(|| slot.clone()));
            scan.columns.push((slot, source));
        }
        if let Some((_, files)) = loose {
            scan.set_files(
                self.snapshot,
                self.settings,
                &[Partition::of(&table, PartitionName::default(), 0)],
                vec![files],
            )?;
        }
        let cut = sample.map(|sample| self.sample(sample, &mut scan, &names)).transpose()?.flatten();
        let plan = Plan::new(Node::Scan(Box::new(scan)), Vec::new());
        Ok((cut.into_iter().fold(plan, Plan::then), names))
    }

    /// Tells the scan which files the sample needs, and gives the node that picks its rows, if it takes one.
    fn sample(&mut self, sample: &ast::Sample, scan: &mut Scan, names: &Names) -> Result<Option<Node>> {
        let (bucket, of, on) = match sample {
            ast::Sample::Bucket { bucket, of, on } => (*bucket, *of, on),
            ast::Sample::Rows(rows) => {
                return Ok(Some(Node::Limit { skip: 0, fetch: (*rows).min(i64::MAX as u64) as usize }));
            }
            ast::Sample::Percent(percent) if !(0.0..=100.0).contains(percent) => {
                return Err(Error::invalid("a sample takes 0 to 100 percent"));
            }
            ast::Sample::Percent(percent) => return Ok(scan.sample.replace(Sample::Percent(*percent)).and(None)),
            ast::Sample::Bytes(bytes) => return Ok(scan.sample.replace(Sample::Bytes(*bytes)).and(None)),
        };
        if !(1..=of).contains(&bucket) {
            return Err(Error::invalid(format!("there is no bucket {bucket} out of {of}")).hint("buckets count from 1"));
        }
        let bucketed = scan.table.storage.buckets.iter().flat_map(|buckets| &buckets.columns);
        let bucketed = bucketed.filter_map(|name| names.columns().iter().find(|column| column.name == *name));
        let bucketed: Vec<Typed> = bucketed.map(|column| column.value.clone()).collect();
        let keys = match &on[..] {
            [] if bucketed.is_empty() => {
                return Err(
                    Error::invalid(format!("{} has no buckets", scan.table.name)).hint("say ON which column to sample")
                );
            }
            [] => bucketed.clone(),
            on => on.iter().map(|key| self.plain(key, names)).collect::<Result<_>>()?,
        };
        if keys == bucketed {
            scan.sample = Some(Sample::Bucket { bucket: bucket - 1, of });
        }
        let version: BucketingVersion = scan.table.bucketing_version();
        let number = skep_functions::bucket(keys, version, of)?;
        Ok(Some(Node::Filter(vec![self.apply("=", vec![number, Typed::int(bucket as i32 - 1)])?.expr])))
    }

    /// A view sees neither the CTEs nor the current database of the query that uses it.
    fn view(&mut self, table: &Table, view: &ViewDefinition) -> Result<Rows> {
        let query = skep_hiveql::parse_query(&view.query)?;
        let saved = (std::mem::replace(&mut self.database, view.database.clone()), std::mem::take(&mut self.ctes));
        let outer = (self.lent.clone(), self.definitions);
        // With another's rights, the reader's macros and functions must not stand in for those that the view names.
        if let Some(lent) = self.past.as_ref().unwrap_or(self.catalog()).within_view(view.definer.as_deref()) {
            (self.lent, self.definitions) = (Some(lent), crate::Definitions::NONE);
        }
        let rows = self.expand(|planner| planner.query(&query, None));
        (self.lent, self.definitions) = outer;
        (self.database, self.ctes) = saved;
        let rows = rows?;

        // A `*` in the view keeps the columns that it had when the view was made.
        let unchanged = rows.outputs.len() == table.columns().count();
        let item = |(index, column): (usize, &Column)| {
            let output = if unchanged {
                rows.outputs.get(index)
            } else {
                rows.outputs.iter().find(|output| output.name == column.name)
            };
            let lost = || Error::invalid(format!("the view {} no longer gives its column {}", table.name, column.name));
            Ok(Item { name: column.name.clone(), table: None, value: output.ok_or_else(lost)?.slot.typed() })
        };
        let items = table.columns().enumerate().map(item).collect::<Result<_>>()?;
        Ok(self.outputs(items, rows.plan))
    }
}
