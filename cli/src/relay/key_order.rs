//! Sorting an environment's flags by key once, and not for each answer.

use std::sync::Arc;

use parking_lot::Mutex;

/// The order that last sorted the flags, as positions in the client's list of them.
///
/// The client lists the same keys in the same order, so this outlasts most updates.
#[derive(Default)]
pub(super) struct KeyOrder(Mutex<Arc<[usize]>>);

impl KeyOrder {
    /// How many flags were last sorted, if any.
    pub(super) fn count(&self) -> Option<usize> {
        Some(self.0.lock().len()).filter(|count| *count > 0)
    }

    /// Returns each position in `flags`, in the order of their keys.
    pub(super) fn of<T>(&self, flags: &[(&str, T)]) -> Arc<[usize]> {
        let key = |position: &usize| flags[*position].0;
        let last = Arc::clone(&self.0.lock());
        if last.len() == flags.len() && last.is_sorted_by_key(key) {
            return last;
        }
        let mut order = Vec::from_iter(0..flags.len());
        order.sort_unstable_by_key(key);
        let order = Arc::from(order);
        *self.0.lock() = Arc::clone(&order);
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_kept_for_as_long_as_it_sorts_the_keys() {
        let order = KeyOrder::default();
        let first = order.of(&[("b", 1), ("c", 1), ("a", 1)]);
        assert_eq!(*first, [2, 0, 1]);
        let with_new_values = order.of(&[("b", 2), ("c", 2), ("a", 2)]);
        assert!(Arc::ptr_eq(&first, &with_new_values));
        assert_eq!(*order.of(&[("b", 2), ("c", 2), ("d", 2)]), [0, 1, 2]);
        assert_eq!(*order.of(&[("c", 2), ("b", 2)]), [1, 0]);
    }
}
