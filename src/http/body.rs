//! Turns the body of an HTTP reply into text. It undoes the content encoding, skips a byte order mark, and
//! reads UTF-8. JSON is UTF-8 whatever its label says (RFC 8259, 8.1), so no charset is guessed.

use std::borrow::Cow;
use std::io;
use std::str::Utf8Error;

use async_compression::tokio::bufread::GzipDecoder;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use tokio_util::bytes::Bytes;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::error::BoxError;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const DECODED_CHUNK_BYTES: usize = 64 * 1024;

/// Some servers put a charset in `Content-Encoding`. That is no compression, and is passed over.
const COMPRESSIONS: [&str; 7] =
    ["br", "compress", "deflate", "gzip", "x-compress", "x-gzip", "zstd"];

/// A reply's body, decompressed as it arrives.
pub(crate) enum Body {
    Plain(Response),
    Gzip(BoxStream<'static, io::Result<Bytes>>),
}

#[derive(Debug, thiserror::Error)]
#[error("it has the encoding `{0}`, which this client cannot decode")]
pub(crate) struct UnknownEncoding(String);

impl Body {
    /// `headers` are those that were taken out of `response`.
    pub(crate) fn new(response: Response, headers: &HeaderMap) -> Result<Self, UnknownEncoding> {
        let compressions: Vec<_> = (headers.get_all(CONTENT_ENCODING).iter())
            .flat_map(|value| value.to_str().unwrap_or_default().split(','))
            .map(|name| name.trim().to_lowercase())
            .filter(|name| COMPRESSIONS.contains(&name.as_str()))
            .collect();
        match compressions.as_slice() {
            [] => Ok(Self::Plain(response)),
            [only] if only.ends_with("gzip") => {
                let compressed = response.bytes_stream().map_err(io::Error::other);
                let mut decoder = GzipDecoder::new(StreamReader::new(compressed));
                decoder.multiple_members(true);
                Ok(Self::Gzip(ReaderStream::with_capacity(decoder, DECODED_CHUNK_BYTES).boxed()))
            }
            _ => Err(UnknownEncoding(compressions.join(", "))),
        }
    }

    /// The number of bytes that are still to come, if that is known.
    pub(super) fn size(&self) -> Option<u64> {
        match self {
            Self::Plain(response) => response.content_length(),
            Self::Gzip(_) => None,
        }
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, BoxError> {
        match self {
            Self::Plain(response) => {
                Ok(response.chunk().await.map_err(reqwest::Error::without_url)?)
            }
            Self::Gzip(chunks) => {
                // A few bytes can expand for a long time, and the run's timeout must still fire.
                tokio::task::coop::consume_budget().await;
                chunks.try_next().await.map_err(|error| match error.downcast::<reqwest::Error>() {
                    Ok(of_connection) => of_connection.without_url().into(),
                    Err(of_decoder) => of_decoder.into(),
                })
            }
        }
    }
}

pub(super) fn text(body: &[u8]) -> Result<&str, Utf8Error> {
    str::from_utf8(without_mark(body))
}

/// For a body that must be used even if it is cut off or is not UTF-8, such as an error page.
pub(crate) fn lossy_text(body: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(without_mark(body))
}

fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body)
}
