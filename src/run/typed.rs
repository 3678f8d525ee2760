//! `run_typed`: a run whose answer is a Rust value.

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::options::RunOptions;
use super::run_task::{prepare, run_to_end};
use crate::answer::Asked;
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Item, Task, TaskRequest, text_input};
use crate::tool::{Dispatcher, Schema};

/// What [`Client::run_typed`] returns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TypedAnswer<T> {
    /// The answer.
    pub value: T,
    /// The task that gave the answer: the last one, if the answer took several. Its
    /// [report](Task::report) has the turns and the cost of all.
    pub task: Task,
}

impl Client {
    /// Runs a task as [`run_task`](Self::run_task) does, and reads its answer as a `T`.
    ///
    /// A request for JSON of `T`'s schema is added to the input. If the answer is no `T`, as
    /// [`Task::json`] reads it, or breaks a range, a length or a pattern of that schema, the model is
    /// asked again in a new task. That task has the earlier turn and the error but no tools, so no side
    /// effect repeats.
    /// [`answer_retries`](RunOptions::answer_retries) sets how often, and one timeout covers all.
    ///
    /// ```
    /// use aist_client::{RunOptions, TaskRequest, text_input};
    /// # use aist_client::testing::{FakeService, Script};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Review {
    ///     approved: bool,
    /// }
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = FakeService::start(Script::new().reply(r#"{"approved": true}"#)).await;
    /// # let client = service.client_builder().build()?;
    /// let request = TaskRequest::new(1, [text_input("Review this patch: …")]);
    /// let answer = client.run_typed::<Review>(request, RunOptions::new()).await?;
    /// assert!(answer.value.approved);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`run_task`](Self::run_task), and as [`Task::json`] for the last task. Once a task has
    /// ended, any error holds it as [`Error::last_task`].
    pub async fn run_typed<T: DeserializeOwned + JsonSchema>(
        &self,
        mut request: TaskRequest,
        options: RunOptions,
    ) -> Result<TypedAnswer<T>> {
        let schema = schema_of::<T>();
        let compiled = Schema::compile(&schema, "answer").map_err(|defect| {
            Error::invalid_input(format!("the type cannot be asked for: {defect}"))
        })?;
        let context = options.new_context();
        let mut options = Arc::new(options);
        let mut earlier_tasks = Vec::new();
        let mut last_task = None;
        loop {
            let asked = async {
                let tools = Dispatcher::new(&options.shared, &request.client_tools)?;
                let instruction = Some(ask_for(&schema));
                let (run, create) = prepare(
                    self,
                    &options,
                    &context,
                    request.clone(),
                    instruction,
                    &earlier_tasks,
                )?;
                run_to_end(run, &tools, Some(create)).await
            };
            let task = asked.await.map_err(|error| match last_task {
                Some(task) => error.with_last_task(task),
                None => error,
            })?;
            let check = &|value: &mut Value| compiled.read_answer(value);
            let error = match task.checked_json(Some(&Asked { schema: &schema, check })) {
                Ok(value) => return Ok(TypedAnswer { value, task }),
                Err(error) => error,
            };
            if earlier_tasks.len() >= options.answer_retries as usize
                || !matches!(error.kind(), ErrorKind::InvalidAnswer { .. })
            {
                return Err(error.with_last_task(task).with_key_spent(options.key.is_some()));
            }
            earlier_tasks.push(task.uuid.clone());
            context.set_task_uuid(None);
            Arc::make_mut(&mut options).shared.remove_tools();
            request.client_tools.clear();
            request.turns.extend(task.turn.clone());
            request.input = vec![complaint(&error)];
            last_task = Some(task);
        }
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn ask_for(schema: &Value) -> Item {
    text_input(format!(
        "Give your final answer as one JSON value, with no other text, that fits this JSON Schema:\n{schema}"
    ))
}

fn complaint(error: &Error) -> Item {
    let cause = error.cause_message();
    text_input(format!(
        "Your last answer could not be read: {cause}. Correct it, and call no tool."
    ))
}
