//! Most files of a feed have the same layout, and can share what was made from it.

use std::sync::{Arc, Mutex};

use super::binding::Binding;
use crate::format::Layout;
use crate::schema::Inferred;

/// The layout and the binding of the last file.
#[derive(Default)]
pub struct PlanCache {
    layout: Mutex<Option<Arc<Layout>>>,
    binding: Mutex<Option<CachedBinding>>,
}

struct CachedBinding {
    layout: Layout,
    inferred: Arc<[Inferred]>,
    binding: Option<Arc<Binding>>,
}

impl PlanCache {
    /// Each position holds its layout, so one copy for all saves much memory.
    pub fn share(&self, layout: Layout) -> Arc<Layout> {
        let mut last = self.layout.lock().expect("no holder panics");
        last.take_if(|last| **last != layout);
        last.get_or_insert_with(|| Arc::new(layout)).clone()
    }

    /// Binding a header's names costs more than converting a small file.
    pub(super) fn binding<E>(
        &self,
        layout: &Layout,
        inferred: &Arc<[Inferred]>,
        bind: impl FnOnce() -> Result<Option<Binding>, E>,
    ) -> Result<Option<Arc<Binding>>, E> {
        if let Some(last) = &*self.binding.lock().expect("no holder panics")
            && Arc::ptr_eq(&last.inferred, inferred)
            && last.layout == *layout
        {
            return Ok(last.binding.clone());
        }
        let binding = bind()?.map(Arc::new);
        let cached = CachedBinding {
            layout: layout.clone(),
            inferred: inferred.clone(),
            binding: binding.clone(),
        };
        *self.binding.lock().expect("no holder panics") = Some(cached);
        Ok(binding)
    }
}
