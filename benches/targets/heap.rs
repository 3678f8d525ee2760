//! An allocator that counts, while asked to.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static LIVE: AtomicI32 = AtomicI32::new(0);
static PEAK: AtomicI32 = AtomicI32::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each method hands its arguments to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        unsafe { System.realloc(pointer, layout, size) }
    }
}

fn count(freed: usize, taken: usize) {
    if IS_COUNTING.load(Relaxed) {
        let [freed, taken] = [freed, taken].map(|size| i32::try_from(size).unwrap_or(i32::MAX));
        let before = LIVE.fetch_add(taken - freed, Relaxed);
        PEAK.fetch_max(before.saturating_add(taken - freed), Relaxed);
    }
}

/// Bytes, beyond those in use before.
pub(crate) struct Growth {
    pub(crate) at_end: f64,
    pub(crate) at_peak: f64,
}

pub(crate) async fn growth_during<T>(work: impl Future<Output = T>) -> (T, Growth) {
    LIVE.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
    let outcome = work.await;
    IS_COUNTING.store(false, Relaxed);
    (outcome, Growth { at_end: LIVE.load(Relaxed).into(), at_peak: PEAK.load(Relaxed).into() })
}
