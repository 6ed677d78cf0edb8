//! Which function a name means: a macro, a built-in, or one that CREATE FUNCTION has bound to either or to a program.

use skep_functions::{Kind, Typed};
use skep_hiveql::ast::{Call, ExprKind, Ident};
use skep_schemas::catalog::PROGRAM;
use skep_schemas::{Error, HiveType, Result};
use skep_warehouse::Reach;

use super::scope::{Names, Scope};
use super::{Planner, walk, within};
use crate::Macro;
use crate::plan::Plan;

impl Planner<'_> {
    /// The name of the built-in or macro, or the class of the program, and its kind.
    pub(super) fn resolve_function(&self, name: &Ident) -> Result<(String, Kind)> {
        let known = |name: &str| match self.definitions.macros.contains_key(name) {
            true => Some((name.to_owned(), Kind::Scalar)),
            false => Some((name.to_owned(), skep_functions::kind(name)?)),
        };
        let class = match self.definitions.functions.get(&name.name) {
            Some(class) => class.clone(),
            None => match known(&name.name) {
                Some(function) => return Ok(function),
                None => self.permanent_class(name)?,
            },
        };
        if class.starts_with(PROGRAM) {
            return Ok((class, Kind::Scalar));
        }
        self.definitions.bound_to(&class).and_then(|bound| known(&bound)).ok_or_else(|| {
            let error = Error::unsupported(format!("{} is the Java class {class}, which Skep cannot run", name.name));
            error
                .hint(
                    "bind the name to a built-in, a macro or a program: CREATE FUNCTION name AS 'program:python3 f.py'",
                )
                .at(name.span)
        })
    }

    fn permanent_class(&self, name: &Ident) -> Result<String> {
        let (database, bare) = name.name.split_once('.').unwrap_or((&self.database, &name.name));
        let found =
            self.catalog().functions()?.into_iter().find(|known| known.database == database && known.name == bare);
        found.map(|function| function.class).ok_or_else(|| {
            let error = Error::not_found(format!("there is no function {}", name.name)).at(name.span);
            error.suggest(&name.name, skep_functions::names())
        })
    }

    pub(super) fn is_kind(&self, call: &Call, kind: Kind) -> bool {
        call.over.is_none() && self.resolve_function(&call.name).is_ok_and(|(_, found)| found == kind)
    }

    pub(super) fn function(&mut self, call: &Call, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        if let Some(result) = scope.result(call) {
            return Ok(result.clone());
        }
        if call.name.name == "grouping" {
            return self.grouping(call, scope);
        }
        let (name, kind) = self.resolve_function(&call.name)?;
        let misplaced = |what: &str, places: &str| Err(Error::invalid(format!("{name} is {what}, which {places}")));
        match kind {
            _ if call.over.is_some() => misplaced("over a window here", "belongs in the select list or in ORDER BY"),
            Kind::Aggregate => {
                misplaced("an aggregate", "belongs in the select list, HAVING or ORDER BY, and in no other")
            }
            Kind::Window => misplaced("a window function", "needs OVER"),
            Kind::Table => misplaced("a table function", "must be all that is selected, or be in a LATERAL VIEW"),
            Kind::Scalar if call.distinct => misplaced("no aggregate", "DISTINCT needs"),
            Kind::Scalar => {
                let arguments = self.exprs(&call.arguments, scope, plan)?;
                if let Some(command) = name.strip_prefix(PROGRAM) {
                    return self.program(command, arguments);
                }
                match self.definitions.macros.get(&name) {
                    Some(definition) => self.expand_macro(&name, definition, arguments),
                    None => self.check_files(&name, &arguments).and_then(|()| self.apply(&name, arguments)),
                }
            }
        }
    }

    fn check_files(&mut self, function: &str, arguments: &[Typed]) -> Result<()> {
        let path = arguments.get(1).filter(|_| function == "in_file");
        let Some(path) =
            path.map(|path| skep_functions::cast(path.clone(), &HiveType::String, self.call)).transpose()?
        else {
            return Ok(());
        };
        self.opened_files.extend(path.constant_text().map(Into::into));
        // The system follows a link before it goes up from it, so the path is not to be tidied first.
        let real = |text: &str| std::fs::canonicalize(text).or_else(|_| std::path::absolute(text)).unwrap_or_default();
        path.constant_text().map_or(Ok(()), |text| {
            self.catalog().check_reach(&self.snapshot.paths().location(&real(text))?, Reach::Read)
        })
    }

    fn expand_macro(&mut self, name: &str, definition: &Macro, arguments: Vec<Typed>) -> Result<Typed> {
        let wanted = definition.parameters.len();
        if arguments.len() != wanted {
            return Err(Error::invalid(format!("the macro {name} takes {wanted} arguments, not {}", arguments.len())));
        }
        let values = definition.parameters.iter().zip(arguments).map(|(parameter, argument)| {
            let mut uses = 0;
            walk::visit(&definition.body, &mut |part| {
                uses += usize::from(matches!(&part.kind, ExprKind::Column(used) if used.name == parameter.name));
                true
            });
            if uses > 1 && argument.expr.is_volatile() {
                let error = Error::unsupported(format!(
                    "the macro {name} would draw its random argument {} anew for each use",
                    parameter.name
                ));
                return Err(error.hint("compute it in a subquery"));
            }
            Ok((parameter.name.as_str(), skep_functions::assign(argument, &parameter.ty, self.call)?))
        });
        let names = Names::of_values(values.collect::<Result<Vec<_>>>()?);
        self.expand(|planner| planner.plain(&definition.body, &names))
            .map_err(|error| within(error, &format!("the macro {name}")))
    }
}
