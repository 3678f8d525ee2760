//! Compressed replies.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use wiremock::ResponseTemplate;

/// One member of a gzip file. Members can be joined.
pub(crate) fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn encoded(body: Vec<u8>, encoding: &str, content_type: &str) -> ResponseTemplate {
    let reply = ResponseTemplate::new(200).set_body_raw(body, content_type);
    reply.insert_header("content-encoding", encoding)
}
