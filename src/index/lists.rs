//! Lists of objects by key. Most keys have one object, and keeping those apart halves their memory.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

#[derive(Debug)]
pub(super) struct Lists<K, T> {
    single: HashMap<K, Arc<T>>,
    /// The keys that have had a second object.
    several: HashMap<K, Vec<Arc<T>>>,
}

impl<K, T> Default for Lists<K, T> {
    fn default() -> Self {
        Self { single: HashMap::default(), several: HashMap::default() }
    }
}

impl<K: Eq + Hash, T> Lists<K, T> {
    pub fn is_empty(&self) -> bool {
        self.single.is_empty() && self.several.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.single.keys().chain(self.several.keys())
    }

    /// In the order in which they were added.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> &[Arc<T>]
    where
        K: Borrow<Q>,
    {
        let several = || self.several.get(key).map_or(&[][..], Vec::as_slice);
        self.single.get(key).map_or_else(several, std::slice::from_ref)
    }

    /// An object that comes twice in a row is listed once.
    pub fn add(&mut self, key: K, object: &Arc<T>) {
        match self.get(&key).last() {
            None => drop(self.single.insert(key, Arc::clone(object))),
            Some(last) if Arc::ptr_eq(last, object) => {}
            Some(_) => {
                let first = self.single.remove(&key);
                self.several.entry(key).or_default().extend(first.into_iter().chain([Arc::clone(object)]));
            }
        }
    }

    pub fn remove(&mut self, key: &K, object: &Arc<T>) {
        let Some(place) = self.get(key).iter().rposition(|other| Arc::ptr_eq(other, object)) else { return };
        match self.several.get_mut(key) {
            Some(list) if list.len() > 1 => drop(list.remove(place)),
            Some(_) => drop(self.several.remove(key)),
            None => drop(self.single.remove(key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_holds_what_plain_lists_would(steps in proptest::collection::vec((0..2_usize, 0..3_usize, proptest::bool::ANY), 0..40)) {
            let (objects, mut lists, mut plain) = ([0, 1, 2].map(Arc::new), Lists::default(), [Vec::new(), Vec::new()]);
            for (key, number, adds) in steps {
                let (object, list) = (&objects[number], &mut plain[key]);
                if adds {
                    lists.add(key, object);
                    list.extend((list.last() != Some(object)).then(|| Arc::clone(object)));
                } else {
                    lists.remove(&key, object);
                    list.iter().rposition(|other| other == object).map(|place| list.remove(place));
                }
                assert_eq!([lists.get(&0), lists.get(&1)], plain);
                assert_eq!(lists.keys().count(), plain.iter().filter(|list| !list.is_empty()).count());
            }
        }
    }
}
