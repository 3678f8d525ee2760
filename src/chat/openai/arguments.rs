//! Puts a call's arguments together from their pieces.
//!
//! Most servers send each part once. Others send all the text so far in every piece, or repeat the
//! last one. Both readings are kept, and the one that is JSON in the end is used.

use serde::de::IgnoredAny;

#[derive(Default)]
pub(super) struct Arguments {
    /// Every piece, one after the other.
    joined: ScannedJson,
    /// The same, but without the pieces that repeat earlier text.
    without_repeats: ScannedJson,
}

/// Text that knows, without being parsed again, how far its JSON has come.
#[derive(Default)]
struct ScannedJson {
    text: String,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The last byte outside a string that is not white space.
    last_mark: Option<u8>,
}

impl Arguments {
    pub(super) fn push(&mut self, piece: &str) {
        self.joined.push(piece);
        let earlier = &mut self.without_repeats;
        if let Some(news) = piece.strip_prefix(&earlier.text) {
            earlier.push(news);
        } else if !(earlier.is_whole() && earlier.text.ends_with(piece)) {
            earlier.push(piece);
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.joined.last_mark.is_none()
    }

    pub(super) fn is_whole(&self) -> bool {
        self.joined.is_whole() || self.without_repeats.is_whole()
    }

    /// Whether `piece` can be the next piece. One that opens an object may be another call's first.
    pub(super) fn can_go_on_with(&self, piece: &str) -> bool {
        let ScannedJson { text, is_in_string, last_mark, .. } = &self.without_repeats;
        let takes_a_value = *is_in_string || matches!(last_mark, Some(b':' | b'[' | b','));
        !self.is_whole() && (!opens_object(piece) || takes_a_value || piece.starts_with(text))
    }

    pub(super) fn into_text(self) -> String {
        let is_json = |text: &ScannedJson| serde_json::from_str::<IgnoredAny>(&text.text).is_ok();
        if !is_json(&self.joined) && is_json(&self.without_repeats) {
            self.without_repeats.text
        } else {
            self.joined.text
        }
    }
}

pub(super) fn opens_object(piece: &str) -> bool {
    piece.trim_start().starts_with('{')
}

impl ScannedJson {
    fn push(&mut self, piece: &str) {
        self.text += piece;
        for byte in piece.bytes() {
            if self.is_in_string {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
            } else if !byte.is_ascii_whitespace() {
                self.last_mark = Some(byte);
                match byte {
                    b'"' => self.is_in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
            }
        }
    }

    fn is_whole(&self) -> bool {
        self.depth == 0 && self.last_mark == Some(b'}')
    }
}
