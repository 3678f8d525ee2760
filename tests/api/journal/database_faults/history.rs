//! Records each change of state in a store, and holds them against the crate's table of transitions.

#[path = "../../../../src/journal/states.rs"]
#[expect(dead_code, unreachable_pub, reason = "only its table is read here")]
mod states;

use std::collections::BTreeSet;

use crate::journal::store::Store;
use states::{CallStage, DeferredState, RunState, Transition, call, deferred, run};

/// Each change is written as `table: from -> to`, with nothing for a row that is made or removed.
pub(super) type Changes = BTreeSet<String>;

pub(super) async fn start_recording(store: &Store) {
    let _ = store.open().await;
    store.execute("CREATE TABLE history (change TEXT)").await;
    for table in [run::TABLE, deferred::TABLE, call::TABLE] {
        let state_of =
            |row| if table == call::TABLE { stage_of(row) } else { format!("{row}.state") };
        for (event, from, to) in [
            ("INSERT", "''".into(), state_of("NEW")),
            ("UPDATE", state_of("OLD"), state_of("NEW")),
            ("DELETE", state_of("OLD"), "''".into()),
        ] {
            let name = format!("{table}_{event}");
            // A call that goes with its run makes no transition of its own.
            let counts = if (table, event) == (call::TABLE, "DELETE") {
                "EXISTS (SELECT 1 FROM aist_journal_runs WHERE id = OLD.run_id)"
            } else {
                "TRUE"
            };
            let record = format!(
                "INSERT INTO history SELECT '{table}: ' || {from} || ' -> ' || {to} WHERE {from} <> {to} AND {counts};"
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

/// The SQL for the name of the stage that the call `row` is in.
fn stage_of(row: &str) -> String {
    let stages = call::ALL.iter().filter_map(|transition| transition.to);
    let cases: Vec<_> =
        stages.map(|stage| format!("WHEN {} THEN '{stage:?}'", stage.test())).collect();
    let columns = ["output", "has_started", "is_uncertain", "resolution"]
        .map(|column| format!("{row}.{column} AS {column}"));
    format!(
        "(SELECT CASE {} ELSE 'no stage' END FROM (SELECT {}) one)",
        cases.join(" "),
        columns.join(", ")
    )
}

/// The changes since the last call.
pub(super) async fn take(store: &Store) -> Changes {
    store.texts("DELETE FROM history RETURNING change").await.into_iter().collect()
}

pub(super) fn in_table() -> Changes {
    let mut table = changes(run::ALL, |state| RunState::name(state).into());
    table.extend(changes(deferred::ALL, |state| DeferredState::name(state).into()));
    table.extend(changes(call::ALL, |stage: CallStage| format!("{stage:?}")));
    table
}

fn changes<State: Copy>(transitions: &[Transition<State>], name: fn(State) -> String) -> Changes {
    let mut changes = Changes::new();
    for transition in transitions {
        let to = transition.to.map(name).unwrap_or_default();
        let mut starts: Vec<_> = transition.from.iter().copied().map(name).collect();
        if starts.is_empty() {
            starts.push(String::new());
        }
        for from in starts.iter().filter(|from| **from != to) {
            changes.insert(format!("{}: {from} -> {to}", transition.table));
        }
    }
    changes
}
