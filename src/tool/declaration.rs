//! `Tool`: declares a definition, its handler, and the checks around it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::checked_handler::{Admission, CheckedHandler, ContentKind, RunChecks};
use super::handler::{BoundHandler, bind_arguments};
use super::reading::Reading;
use super::repeats::PossibleEffects;
use super::schema::{Schema, full_schema, portable};
use super::{Handler, HandlerResult, ToolContext, Verdict, guard};
use crate::error::Result;
use crate::task::{Doubt, Resolution, ToolCall, ToolDefinition, ToolOutput};

/// A definition with its handler. Cheap to clone.
///
/// Arguments are validated before the handler sees them. Those with exactly one valid reading, such
/// as `"5"` for an integer or `dryRun` for `dry_run`, are mended. Other bad ones give the model a tool error with the reason
/// `invalid_arguments`, which names the fields at fault.
///
/// ```
/// use aist_client::{HandlerResult, Tool, ToolContext};
/// use std::path::PathBuf;
///
/// struct NotesFolder(PathBuf);
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Note {
///     /// The note's number.
///     number: u32,
/// }
///
/// async fn read_note(note: Note, context: ToolContext) -> HandlerResult<String> {
///     let folder = &context.state::<NotesFolder>()?.0;
///     Ok(tokio::fs::read_to_string(folder.join(format!("{}.txt", note.number))).await?)
/// }
///
/// let tool = Tool::typed("read_note", "The text of one of the user's notes.", read_note).read_only();
/// ```
///
/// Making a tool never fails. A defect, such as an invalid schema, is an
/// [`InvalidTool`](crate::ErrorKind::InvalidTool) error of any run that has the tool, before
/// anything is sent.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(super) definition: ToolDefinition,
    pub(super) handler: CheckedHandler,
}

impl Tool {
    /// A tool whose schema is derived from the argument type, doc comments included.
    ///
    /// `A` is a struct with named fields, a tagged enum, or `()` for no arguments. An optional field may be
    /// left out or `null`. A property that is no field is refused. To take other properties too, add a
    /// `#[serde(flatten)]` map.
    pub fn typed<A, Shape>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Handler<A, Shape>,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let schema = full_schema::<A>();
        let definition = ToolDefinition::new(name, description, schema.clone().ok().map(portable));
        let mut tool = Self::unchecked(definition, bind_arguments(handler));
        match schema {
            Ok(schema) => {
                tool.handler.input_schema =
                    tool.compile(schema.as_value(), "input").map(Schema::derived);
            }
            Err(defect) => tool.handler.defect = Some(defect.into()),
        }
        tool
    }

    /// A tool whose schema is given as JSON, and sent unchanged. A property that it does not list reaches the
    /// handler, unless it forbids that. `None` sends no schema, and accepts any object.
    ///
    /// ```
    /// use serde_json::{Value, json};
    ///
    /// let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } } });
    /// let echo = aist_client::Tool::new("echo", "Repeats.", schema, |args: Value| async { args });
    /// ```
    pub fn new<A, Shape>(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: impl Into<Option<Value>>,
        handler: impl Handler<A, Shape>,
    ) -> Self
    where
        A: DeserializeOwned + Send + 'static,
    {
        let definition = ToolDefinition::new(name, description, input_schema);
        let mut tool = Self::unchecked(definition.clone(), bind_arguments(handler));
        tool.handler.input_schema =
            definition.input_schema().and_then(|schema| tool.compile(schema, "input"));
        tool
    }

    /// Checks the handler's content against a schema, given as JSON or as
    /// `schemars::schema_for!(T)`. Content that breaks it is a fault, and never reaches the model.
    ///
    /// Content is read as JSON, unless the schema's `type` is `string`. Tool errors are not checked.
    pub fn output_schema(mut self, schema: impl Into<Value>) -> Self {
        let schema = schema.into();
        let is_text = schema.get("type").is_some_and(|kind| kind == "string");
        let kind = if is_text { ContentKind::Text } else { ContentKind::Json };
        self.handler.output_schema = self.compile(&schema, "output").map(|schema| (schema, kind));
        self
    }

    /// Adds a check that each valid call must pass before the handler runs.
    ///
    /// It may wait, as for a person's approval; the run's deadline and token still apply. Its `Err`
    /// is a fault, as a handler's is. The run's guards come first, then the tool's, in order.
    ///
    /// The arguments fit the handler's type by now, so `A::deserialize(call.arguments)?` reads them.
    ///
    /// ```
    /// use aist_client::{Tool, Verdict};
    ///
    /// struct IsAdmin(bool);
    ///
    /// let wipe = Tool::typed("wipe", "Deletes everything.", |(): ()| async { "wiped" }).guard(
    ///     |_call, context| async move {
    ///         let is_admin = context.state::<IsAdmin>()?.0;
    ///         Ok(if is_admin { Verdict::allow() } else { Verdict::refuse("only admins may") })
    ///     },
    /// );
    /// ```
    pub fn guard<F>(
        mut self,
        check: impl Fn(ToolCall, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = HandlerResult<Verdict>> + Send + 'static,
    {
        self.handler.guards.push(guard::boxed(check));
        self
    }

    /// Drops the handler after `limit`, and gives the model a tool error with the reason `timeout`.
    /// Unless the tool is [read-only](Self::read_only), the call is then in doubt. Time spent in guards
    /// does not count. Default: none, but five minutes for the tool of an MCP server.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.handler.timeout = Some(limit);
        self
    }

    /// Says that the tool only reads, so that a call that timed out or failed can simply be made again.
    ///
    /// Without this, a call whose handler started and did not answer is *in doubt*: the model is told
    /// that it may have had its effect, and a repeat of it is refused.
    ///
    /// ```
    /// let time = aist_client::Tool::typed("time", "The time.", |(): ()| async { "12:00" }).read_only();
    /// ```
    pub fn read_only(mut self) -> Self {
        self.handler.is_read_only = true;
        self
    }

    /// Names the top-level properties that say what a call does. While a call is in doubt or deferred, a later
    /// call that agrees with it on these properties is refused, unless it is the very same call.
    ///
    /// A model that tries again often rewords a `reason`. Without this, that is a different call, and it runs.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Refund {
    ///     order: u32,
    ///     reason: String,
    /// }
    ///
    /// let refund = aist_client::Tool::typed("refund", "Refunds an order.", |_: Refund| async { "refunded" })
    ///     .repeats_match_on(["order"]);
    /// ```
    ///
    /// This does not mean "once for each order": after a call has succeeded, the next one runs. A call that has
    /// no value and no default for any of these properties is compared as a whole.
    ///
    /// An empty list is an [`InvalidTool`](crate::ErrorKind::InvalidTool) error. So is a name that the schema
    /// does not list, unless it lists none. A second call replaces the first list.
    pub fn repeats_match_on(mut self, properties: impl IntoIterator<Item: Into<String>>) -> Self {
        let names: Vec<String> = properties.into_iter().map(Into::into).collect();
        let listed = self.handler.input_schema.as_ref().map(Schema::listed).unwrap_or_default();
        let is_unlisted = |name: &&String| !listed.is_empty() && !listed.contains(name.as_str());
        if names.is_empty() {
            self.handler.defect = Some("`repeats_match_on` names no property".into());
        } else if let Some(name) = names.iter().find(is_unlisted) {
            let listed = Vec::from_iter(listed).join(", ");
            self.handler.defect = Some(format!(
                "`repeats_match_on` names `{name}`, but its properties are: {listed}"
            ));
        }
        self.handler.repeats_match_on = names;
        self
    }

    /// Says that running a call twice is as good as running it once, because the tool passes on the
    /// [idempotency key](ToolContext::idempotency_key).
    ///
    /// A call in doubt then runs again, with the same key, when the model repeats it, or when a journal
    /// shows that a crash cut it short. Without this, the repeat is refused, and the crash is the fault
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    pub fn idempotent(mut self) -> Self {
        self.handler.is_idempotent = true;
        self
    }

    /// Finds out what became of a call in doubt, when the model repeats it or a journal shows that a
    /// crash cut it short.
    ///
    /// `look_up` gets the call as a guard would. If it happened, the model gets that result. If not, the
    /// guards and the handler run, with the same idempotency key. An `Err`, a panic or the tool's
    /// [timeout](Self::timeout) leaves the call in doubt.
    ///
    /// It is only as good as the other system's answer: a frozen process, or a request that is still under
    /// way, can take effect after "did not happen". Where that system takes an idempotency key,
    /// [`idempotent`](Self::idempotent) is safer.
    ///
    /// ```
    /// use aist_client::{Resolution, Tool};
    /// # async fn find_receipt(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
    ///
    /// let refund = Tool::typed("refund", "Refunds the order.", |(): ()| async { "refunded" }).reconcile(
    ///     |_call, context| async move {
    ///         let receipt = find_receipt(context.idempotency_key()).await?;
    ///         Ok(receipt.map_or_else(Resolution::did_not_happen, Resolution::happened))
    ///     },
    /// );
    /// ```
    pub fn reconcile<F>(
        mut self,
        look_up: impl Fn(ToolCall, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = HandlerResult<Resolution>> + Send + 'static,
    {
        self.handler.reconcile =
            Some(Arc::new(move |call, context| Box::pin(look_up(call, context))));
        self
    }

    /// What the model is told about this tool.
    pub fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    /// Calls the tool as a run would, through its validation, guards and timeout, with no server.
    ///
    /// A handler that wraps this tool must return the output unchanged. If the call is in doubt, the output
    /// carries that, and one that is rebuilt from its text does not.
    ///
    /// ```
    /// use aist_client::{Tool, ToolContext, ToolOutput};
    /// use serde_json::json;
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// let ping = Tool::typed("ping", "Answers.", |(): ()| async { "pong" });
    /// assert_eq!(ping.call(json!({}), ToolContext::new()).await?, ToolOutput::content("pong"));
    ///
    /// let output = ping.call(json!({ "loud": true }), ToolContext::new()).await?;
    /// assert_eq!(output.reason(), Some("invalid_arguments"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Handler`](crate::ErrorKind::Handler) for a fault, and
    /// [`InvalidTool`](crate::ErrorKind::InvalidTool) for a defect.
    pub async fn call(&self, arguments: Value, mut context: ToolContext) -> Result<ToolOutput> {
        let name = self.definition.name();
        self.handler.check_usable(name)?;
        context.tool_name = name.into();
        context.token = context.token.child_token();
        let call = Arc::new(ToolCall::new(context.call_id(), name, arguments));
        let reading = Reading::of(&call, name, self.handler.input_schema.as_ref());
        let answer = match self.handler.admit(&reading, context, &RunChecks::default()).await? {
            Admission::Denied(answer) => answer,
            Admission::Granted(admitted) => self.handler.run(admitted).await?,
        };
        let effects =
            PossibleEffects { of_earlier_try: false, of_this_try: answer.may_have_had_effect };
        let policy = self.handler.repeat_policy();
        let is_in_doubt = policy.leaves_doubt(answer.outcome, effects);
        let output = answer.with_any_warning(policy, effects).output;
        Ok(if is_in_doubt { output.with_doubt(Doubt::Explained) } else { output })
    }

    /// The server validates its own arguments, so a schema that cannot be compiled is still sent, and is
    /// no defect.
    #[cfg(feature = "mcp")]
    pub(crate) fn on_mcp_server(mut self) -> Self {
        self.handler.defect = None;
        self.handler.advice_on_repeats = "if a repeat is harmless, set `trust_hints` on its MCP server, or mark the tool `read_only`";
        self
    }

    fn unchecked(definition: ToolDefinition, bound: BoundHandler) -> Self {
        let advice_on_repeats =
            "mark the tool `read_only` or `idempotent` if it is, or give it a `reconcile`";
        Self {
            definition,
            handler: CheckedHandler { advice_on_repeats, ..CheckedHandler::new(bound) },
        }
    }

    fn compile(&mut self, schema: &Value, side: &str) -> Option<Schema> {
        Schema::compile(schema, side).map_err(|defect| self.handler.defect = Some(defect)).ok()
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("definition", &self.definition).finish_non_exhaustive()
    }
}
