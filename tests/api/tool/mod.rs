//! One call, from its arguments to its output.

mod context;
mod costly_input;
mod declared_doubt;
mod enum_arguments;
mod execution;
mod given_schemas;
mod guards;
mod mending;
mod mending_property;
mod numbers;
mod ported_tools;
mod repeated_calls;
mod typed_schemas;
mod validation;
