//! `run_task`, `resume_task` and `run_typed`.

mod answer_bounds;
mod cleanup;
mod echoed_schemas;
mod events;
mod fault_property;
mod handover;
mod late_answers;
mod nested_runs;
mod polling;
mod report;
mod restarts;
mod rounds;
mod run_cycle;
mod slots;
mod stopping;
mod typed_answers;
