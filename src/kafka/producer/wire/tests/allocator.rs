//! The allocator of the unit tests, which remembers each thread's largest request.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Measured;

#[global_allocator]
static ALLOCATOR: Measured = Measured;

/// Smaller requests are not noted, which keeps all other tests fast.
const MIN_BYTES: usize = 1 << 20;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

/// Also returns the largest allocation of `work`, or 0 if all were small.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, usize) {
    LARGEST.set(0);
    (work(), LARGEST.get())
}

#[inline(always)]
fn note(bytes: usize) {
    if bytes >= MIN_BYTES {
        LARGEST.set(LARGEST.get().max(bytes));
    }
}

// SAFETY: Each call goes to `System` unchanged, and `note` does not allocate.
unsafe impl GlobalAlloc for Measured {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        note(bytes);
        unsafe { System.realloc(pointer, layout, bytes) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}
