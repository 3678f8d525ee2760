//! Makes the statements for the transitions in `states.rs`. Nothing else changes a state.

use super::database::{Sql, sql};
use super::states::{CallStage, DeferredState, RunState, Transition};

/// How a state is stored.
pub(super) trait Stored: Copy {
    /// The SQL for a row that is in this state.
    fn condition(self) -> Sql;

    /// The columns that put a row into this state, each with its value.
    fn columns(self) -> Vec<(&'static str, Sql)>;
}

fn quoted(name: &'static str) -> Sql {
    sql!("'{name}'", name = Sql::text(name))
}

impl Stored for RunState {
    fn condition(self) -> Sql {
        sql!("state = {name}", name = quoted(self.name()))
    }

    /// A run holds a slot for as long as `ended_at` is null (invariant 5).
    fn columns(self) -> Vec<(&'static str, Sql)> {
        let ended_at = if self.holds_slot() { sql!("NULL") } else { sql!("{now}") };
        vec![("state", quoted(self.name())), ("ended_at", ended_at)]
    }
}

impl Stored for DeferredState {
    /// Release 0.1.3 stored an approval in doubt as finished, with `is_uncertain` set.
    fn condition(self) -> Sql {
        match self {
            Self::Started => {
                sql!("(state = 'started' OR (is_uncertain = 1 AND resolution IS NULL))")
            }
            Self::Finished => {
                sql!("(state = 'finished' AND NOT {started})", started = Self::Started.condition())
            }
            _ => sql!("state = {name}", name = quoted(self.name())),
        }
    }

    fn columns(self) -> Vec<(&'static str, Sql)> {
        let mut columns = vec![("state", quoted(self.name())), ("is_uncertain", sql!("0"))];
        columns.extend((self != Self::Finished).then(|| ("output", sql!("NULL"))));
        columns
    }
}

impl Stored for CallStage {
    fn condition(self) -> Sql {
        Sql::text(self.test())
    }

    fn columns(self) -> Vec<(&'static str, Sql)> {
        self.marks().iter().map(|(column, value)| (*column, Sql::text(value))).collect()
    }
}

/// Pairs each column with its value, as [`sql!`] does its arguments: `columns!(task, failure = sql!("NULL"))`.
macro_rules! columns {
    ($($name:ident $(= $value:expr)?),* $(,)?) => {
        vec![$((stringify!($name), sql!("{value}", value = columns!(@value $name $($value)?)))),*]
    };
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
}
pub(super) use columns;

pub(super) type Columns = Vec<(&'static str, Sql)>;

/// The SQL after `SET`.
pub(super) fn assignments(columns: Columns) -> Sql {
    let assign = |(name, value): (_, Sql)| sql!("{name} = {value}", name = Sql::text(name), value);
    Sql::join(columns.into_iter().map(assign), ", ")
}

impl<State: Stored> Transition<State> {
    /// The statement for the rows that meet `condition`. It sets `more` columns too.
    pub(super) fn apply(&self, more: Columns, condition: &Sql) -> Sql {
        let table = Sql::text(self.table);
        let change = if let Some(to) = self.to {
            sql!(
                "UPDATE {table} SET {set}",
                table,
                set = assignments([to.columns(), more].concat())
            )
        } else {
            sql!("DELETE FROM {table}", table)
        };
        let from = Sql::join(self.from.iter().map(|state| state.condition()), " OR ");
        // `IS TRUE` keeps the database from finding the rows by their state, which many others share.
        sql!("{change} WHERE ({from}) IS TRUE AND {condition}", change, from, condition)
    }

    /// The statement that makes a row if `condition` holds, unless the row is there already.
    pub(super) fn insert(&self, more: Columns, condition: &Sql) -> Sql {
        let columns = self.to.into_iter().flat_map(State::columns).chain(more);
        let (names, values): (Vec<_>, Vec<_>) =
            columns.map(|(name, value)| (Sql::text(name), value)).unzip();
        sql!(
            "INSERT INTO {table} ({names}) SELECT {values} WHERE {condition} ON CONFLICT DO NOTHING",
            table = Sql::text(self.table),
            names = Sql::join(names, ", "),
            values = Sql::join(values, ", "),
            condition,
        )
    }
}

/// `more`, and the columns that every new run and deferred call has.
pub(super) fn new_row(more: Columns) -> Columns {
    [
        columns!(
            account = sql!("{account}"),
            created_at = sql!("{now}"),
            updated_at = sql!("{now}")
        ),
        more,
    ]
    .concat()
}

/// As [`new_row`], for a run that has no owner.
pub(super) fn unowned_row(more: Columns) -> Columns {
    new_row(
        [columns!(epoch = 0_i64, takeover_ms = 0_i64, owned_until = sql!("{now}")), more].concat(),
    )
}
