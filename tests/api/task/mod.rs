//! The wire's types, and the answers in them.

mod answers;
mod php_replies;
mod reading_tasks;
mod stored_formats;
