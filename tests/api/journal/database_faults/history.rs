//! Records each change of state in a store, and holds them against the crate's table of transitions.

#[path = "../../../../src/journal/states.rs"]
#[expect(dead_code, unreachable_pub, reason = "only its table is read here")]
mod states;

use std::collections::BTreeSet;

use crate::journal::store::Store;
use states::{DeferredState, RunState, Transition, deferred, run};

/// Each change is written as `table: from -> to`, with nothing for a row that is made or removed.
pub(super) type Changes = BTreeSet<String>;

pub(super) async fn start_recording(store: &Store) {
    let _ = store.open().await;
    store.execute("CREATE TABLE history (change TEXT)").await;
    for table in [run::TABLE, deferred::TABLE] {
        for (event, from, to) in [
            ("INSERT", "''", "NEW.state"),
            ("UPDATE", "OLD.state", "NEW.state"),
            ("DELETE", "OLD.state", "''"),
        ] {
            let name = format!("{table}_{event}");
            let record = format!(
                "INSERT INTO history SELECT '{table}: ' || {from} || ' -> ' || {to} WHERE {from} <> {to};"
            );
            let trigger = format!("CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW");
            let script = if store.is_postgres() {
                format!(
                    "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {record} RETURN NULL; END $$;
                     {trigger} EXECUTE FUNCTION {name}()"
                )
            } else {
                format!("{trigger} BEGIN {record} END")
            };
            store.execute(&script).await;
        }
    }
}

/// The changes since the last call.
pub(super) async fn take(store: &Store) -> Changes {
    store.texts("DELETE FROM history RETURNING change").await.into_iter().collect()
}

pub(super) fn in_table() -> Changes {
    let of_runs = run::ALL.iter().flat_map(|transition| changes(transition, RunState::name));
    of_runs
        .chain(deferred::ALL.iter().flat_map(|transition| changes(transition, DeferredState::name)))
        .collect()
}

fn changes<State: Copy>(
    transition: &Transition<State>,
    name: fn(State) -> &'static str,
) -> Vec<String> {
    let to = transition.to.map(name).unwrap_or_default();
    let mut from: Vec<_> = transition.from.iter().copied().map(name).collect();
    from.resize(from.len().max(1), "");
    from.iter()
        .filter(|from| **from != to)
        .map(|from| format!("{}: {from} -> {to}", transition.table))
        .collect()
}
