//! What the last file was read with. Most files of a feed are alike, and can share it.

use std::sync::{Arc, Mutex};

use super::plan::{Binding, FilePlan};
use crate::format::Layout;
use crate::schema::Inferred;

#[derive(Default)]
pub struct Recent {
    layout: Mutex<Option<Arc<Layout>>>,
    bound: Mutex<Option<Bound>>,
}

struct Bound {
    layout: Layout,
    inferred: Arc<[Inferred]>,
    binding: Arc<Binding>,
}

impl Recent {
    /// Each position holds its layout, so one copy for all saves much memory.
    pub fn share(&self, layout: Layout) -> Arc<Layout> {
        let mut recent = self.layout.lock().expect("no holder panics");
        recent.take_if(|recent| **recent != layout);
        recent.get_or_insert_with(|| Arc::new(layout)).clone()
    }

    /// Binding a header's names costs more than converting a small file.
    pub fn binding<E>(
        &self,
        plan: &FilePlan,
        bind: impl FnOnce() -> Result<Binding, E>,
    ) -> Result<Arc<Binding>, E> {
        let fits = |bound: &&Bound| {
            Arc::ptr_eq(&bound.inferred, &plan.inferred) && bound.layout == plan.layout
        };
        if let Some(bound) = self.bound.lock().expect("no holder panics").as_ref().filter(fits) {
            return Ok(bound.binding.clone());
        }
        let (layout, inferred, binding) =
            (plan.layout.clone(), plan.inferred.clone(), Arc::new(bind()?));
        *self.bound.lock().expect("no holder panics") =
            Some(Bound { layout, inferred, binding: binding.clone() });
        Ok(binding)
    }
}
