//! Shows one reply's text to the application.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::recovery::ignore_panic;

pub(super) type OnText = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct TextStream {
    on_text: OnText,
    has_begun: AtomicBool,
}

impl TextStream {
    pub(super) fn new(on_text: OnText) -> Arc<Self> {
        Arc::new(Self { on_text, has_begun: false.into() })
    }

    pub(super) fn show(&self, piece: &str) {
        if !piece.is_empty() {
            self.has_begun.store(true, Ordering::Relaxed);
            ignore_panic(|| (self.on_text)(piece));
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }
}
