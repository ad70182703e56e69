//! A list that mostly has no item or one, such as an instance's checks. It takes one word, where a
//! boxed slice takes two, and a single item takes no more than its own allocation.

use std::ops::Deref;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Few<T>(Option<Box<Items<T>>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Items<T> {
    One(T),
    /// At least two, so that equal lists have one form.
    Several(Box<[T]>),
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> FromIterator<T> for Few<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter();
        let Some(first) = items.next() else { return Self(None) };
        let all = match items.next() {
            None => Items::One(first),
            Some(second) => Items::Several([first, second].into_iter().chain(items).collect()),
        };
        Self(Some(Box::new(all)))
    }
}

impl<T, const N: usize> From<[T; N]> for Few<T> {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self.0.as_deref() {
            None => &[],
            Some(Items::One(item)) => std::slice::from_ref(item),
            Some(Items::Several(items)) => items,
        }
    }
}

#[test]
fn a_list_of_any_length_keeps_its_items_in_order() {
    for length in 0..5 {
        assert_eq!(*Few::from_iter(0..length), Vec::from_iter(0..length));
    }
}
