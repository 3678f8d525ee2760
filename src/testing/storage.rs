//! The files that the fake service holds.

use std::sync::Arc;

use serde_json::json;
use wiremock::Request;

use super::bodies::Refusal;
use crate::task::Item;

const EXTENSIONS: &str =
    "png jpg webp gif txt pdf json js css html csv xml docx xls xlsx mp3 wav ogg m4a webm mp4 mkv";

/// A file that was uploaded to the fake service.
///
/// Needs the feature `testing`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeFile {
    /// The service's id for it.
    pub id: String,
    /// The name that it was sent under.
    pub name: String,
    /// Its bytes.
    pub content: Arc<[u8]>,
}

impl FakeFile {
    pub(super) fn item(&self) -> Item {
        Item::from(json!({ "type": "file", "file": {
            "id": self.id,
            "name": self.name,
            "mime_type": mime_guess::from_path(&self.name).first_or_octet_stream().as_ref(),
            "provider_data": { "path": format!("files/{}", self.id) },
        } }))
    }

    pub(super) fn from_upload(id: String, request: &Request) -> Result<Self, Refusal> {
        let malformed =
            || Refusal::malformed("the body must be multipart, with the one field `file`");
        let (name, content) = only_part(request).ok_or_else(malformed)?;
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if !EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension)) {
            return Err(Refusal::malformed(format!(
                "the file's type must be one of: {EXTENSIONS}"
            )));
        }
        Ok(Self { id, name, content: content.into() })
    }
}

/// The file's name and content.
fn only_part(request: &Request) -> Option<(String, &[u8])> {
    let content_type = request.headers.get("content-type")?.to_str().ok()?;
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=")?;
    let part = request.body.strip_prefix(format!("--{boundary}\r\n").as_bytes())?;
    let part = part.strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes())?;
    let (head, rest) =
        part.split_at_checked(part.windows(4).position(|four| four == b"\r\n\r\n")?)?;
    let disposition = str::from_utf8(head).ok()?.lines().next()?;
    let (_, quoted_name) = disposition.split_once(r#"form-data; name="file"; filename="#)?;
    // A header escapes `"` and `\` as JSON does.
    Some((serde_json::from_str(quoted_name).ok()?, rest.get(4..)?))
}
