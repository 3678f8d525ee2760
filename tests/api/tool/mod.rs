//! One call, from its arguments to its output.

mod context;
mod costly_input;
mod declared_doubt;
mod drawn_schemas;
mod enum_arguments;
mod execution;
mod filled_in_properties;
mod given_property;
mod given_schemas;
mod guards;
mod likeness;
mod matching_repeats;
mod mending;
mod mending_property;
mod near_repeats;
mod numbers;
mod ported_tools;
mod reading_property;
mod repeated_calls;
mod same_call;
mod typed_schemas;
mod unlisted_properties;
mod validation;
mod wrapped_tools;
