//! One copy of each list of ports. Most objects of a cluster have one of a few, such as `http` on 8080.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::model::{Object, Port, ServicePort};

#[derive(Debug)]
struct Shared<T>(HashSet<Arc<[T]>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(HashSet::default())
    }
}

impl<T: Eq + Hash> Shared<T> {
    /// Lists that nothing else holds are dropped whenever the set would otherwise grow.
    fn share(&mut self, list: &mut Arc<[T]>) {
        if let Some(known) = self.0.get(list) {
            *list = Arc::clone(known);
            return;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|known| Arc::strong_count(known) > 1);
            self.0.reserve(self.0.len());
        }
        self.0.insert(Arc::clone(list));
    }
}

#[derive(Debug, Default)]
pub(super) struct PortLists {
    of_services: Shared<ServicePort>,
    others: Shared<Port>,
}

impl PortLists {
    /// An object that is held elsewhere too keeps its own.
    pub fn share(&mut self, object: &mut Object) -> Option<()> {
        match object {
            Object::Service(service) => self.of_services.share(&mut Arc::get_mut(service)?.ports),
            Object::Endpoints(endpoints) => {
                Arc::get_mut(endpoints)?.subsets.iter_mut().for_each(|subset| self.others.share(&mut subset.ports));
            }
            Object::Slice(slice) => self.others.share(&mut Arc::get_mut(slice)?.ports),
            Object::Neighbour(neighbour) => {
                self.others.share(&mut Arc::get_mut(Arc::get_mut(neighbour)?.template.as_mut()?)?.ports);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_become_one_and_unused_ones_are_forgotten() {
        let (mut shared, [mut first, mut second]) = (Shared::default(), [[80], [80]].map(Arc::<[u16]>::from));
        shared.share(&mut first);
        (0..10_000).for_each(|number| shared.share(&mut [number, 1].into()));
        shared.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second) && shared.0.len() < 10, "{}", shared.0.len());
    }
}
