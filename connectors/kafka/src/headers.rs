//! A message's headers, whose names may repeat, as the entries of a map.

use std::collections::BTreeMap;

/// Groups headers by name. Names are in the order of their first appearance, and each name's values
/// are in order.
pub fn by_name<N: Ord + Copy, V>(headers: impl IntoIterator<Item = (N, V)>) -> Vec<(N, Vec<V>)> {
    let (mut entries, mut indexes) = (Vec::<(N, Vec<V>)>::new(), BTreeMap::new());
    for (name, value) in headers {
        let index = *indexes.entry(name).or_insert(entries.len());
        match entries.get_mut(index) {
            Some((_, values)) => values.push(value),
            None => entries.push((name, vec![value])),
        }
    }
    entries
}
