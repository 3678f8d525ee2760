//! The pieces that a task's input and output are made of.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::php::list_items;

/// One piece of input or output: text, a file, search results, or a kind not known yet.
///
/// It wraps the JSON as it came, so nothing is lost. Make one with [`text_input`], by uploading a
/// file, or from JSON with [`From`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Item(Value);

/// A text item for a [`TaskRequest`](crate::TaskRequest).
pub fn text_input(text: impl Into<String>) -> Item {
    Item(json!({ "type": "text", "text": text.into() }))
}

impl Item {
    /// The item's `type`, such as `text`, `file` or `search`.
    pub fn kind(&self) -> Option<&str> {
        self.0.get("type")?.as_str()
    }

    /// The text, if this is a text item.
    pub fn text(&self) -> Option<&str> {
        text_of(&self.0)
    }

    /// The file, if this is a file item.
    pub fn file(&self) -> Option<TaskFile> {
        payload(&self.0, "file").filter(|file| file.is_object()).map(|_| TaskFile(self.clone()))
    }

    /// The pages found, if this is a search item.
    pub fn search_results(&self) -> Vec<SearchResult> {
        let results =
            payload(&self.0, "search").and_then(|search| list_items(search.get("results")?));
        results.into_iter().flatten().cloned().map(SearchResult).collect()
    }

    /// The item as it is on the wire.
    pub fn as_json(&self) -> &Value {
        &self.0
    }

    /// Reads an upload's reply: a file item, one that lacks its `type`, or the bare file.
    pub(crate) fn from_upload(mut reply: Value) -> Option<Self> {
        if reply.get("file").is_none() && reply.get("provider_data").is_some() {
            reply = json!({ "file": reply });
        }
        reply.as_object_mut()?.entry("type").or_insert_with(|| "file".into());
        Self(reply).file().map(Self::from)
    }
}

/// An item keeps its content under the name of its type.
fn payload<'a>(item: &'a Value, kind: &str) -> Option<&'a Value> {
    item.get(kind).filter(|_| item.get("type").is_some_and(|named| named == kind))
}

pub(super) fn text_of(item: &Value) -> Option<&str> {
    payload(item, "text")?.as_str()
}

impl From<Value> for Item {
    fn from(json: Value) -> Self {
        Self(json)
    }
}

/// A file in the service's storage. Turn it into an [`Item`] to use it as input or to save it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskFile(Item);

impl TaskFile {
    /// The service's id for the file.
    pub fn id(&self) -> Option<&str> {
        self.field("/file/id")
    }

    /// The name that the server gives. It is untrusted: do not use it as a local path.
    pub fn name(&self) -> Option<&str> {
        self.field("/file/name")
    }

    /// The media type, such as `application/pdf`.
    pub fn mime_type(&self) -> Option<&str> {
        self.field("/file/mime_type")
    }

    /// Where the file lies, relative to the storage URL.
    pub fn storage_path(&self) -> Option<&str> {
        self.field("/file/provider_data/path")
    }

    fn field(&self, pointer: &str) -> Option<&str> {
        self.0.as_json().pointer(pointer)?.as_str()
    }
}

impl From<TaskFile> for Item {
    fn from(file: TaskFile) -> Self {
        file.0
    }
}

/// A page that the assistant found on the web.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchResult(Value);

impl SearchResult {
    /// The page's title.
    pub fn title(&self) -> Option<&str> {
        self.0.get("title")?.as_str()
    }

    /// The page's address.
    pub fn url(&self) -> Option<&str> {
        self.0.get("url")?.as_str()
    }

    /// The result as it is on the wire.
    pub fn as_json(&self) -> &Value {
        &self.0
    }
}
