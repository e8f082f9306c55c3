//! The entry API: one lookup, followed by a read, update, insertion or removal.

use std::ptr::NonNull;

use super::{Dict, Item, Key, Ref};

pub enum BucketSlot<'a, T: Item> {
    Occupied(Occupied<'a, T>),
    Vacant(Vacant<'a, T>),
}

pub struct Occupied<'a, T: Item> {
    dict: &'a mut Dict<T>,
    hash: u64,
    /// The position of the item in its bucket chain.
    position: usize,
    address: NonNull<u8>,
}

pub struct Vacant<'a, T: Item> {
    dict: &'a mut Dict<T>,
    hash: u64,
}

impl<T: Item> Dict<T> {
    /// Looks up `key` for writing, and performs one rehash step.
    #[inline(always)]
    pub fn entry(&mut self, key: &Key) -> BucketSlot<'_, T> {
        self.rehash_step();
        let hash = key.hash();
        let table = self.table_for(hash);
        match table
            .find(table.index_of(hash), key)
            .map(|(item, position)| (item.address(), position))
        {
            Some((address, position)) => {
                BucketSlot::Occupied(Occupied { dict: self, hash, position, address })
            }
            None => BucketSlot::Vacant(Vacant { dict: self, hash }),
        }
    }
}

impl<'a, T: Item> BucketSlot<'a, T> {
    #[inline(always)]
    pub fn into_occupied(self) -> Option<Occupied<'a, T>> {
        match self {
            Self::Occupied(bucket_slot) => Some(bucket_slot),
            Self::Vacant(_) => None,
        }
    }
}

impl<'a, T: Item> Occupied<'a, T> {
    #[inline(always)]
    pub fn get(&self) -> Ref<'_, T> {
        // SAFETY: the dict owns the item, which can change only through `self`.
        unsafe { Ref::from_address(self.address) }
    }

    #[inline(always)]
    pub(crate) fn into_ref(self) -> Ref<'a, T> {
        // SAFETY: the dict owns the item, and stays borrowed for `'a`.
        unsafe { Ref::from_address(self.address) }
    }

    /// Changes the item, or replaces it by one with the same key.
    #[inline(always)]
    pub fn update<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        /// Records the item's address even if `change` panics, since it may have moved by then.
        struct AddressGuard<'a, T: Item>(&'a mut T, &'a mut NonNull<u8>);
        impl<T: Item> Drop for AddressGuard<'_, T> {
            #[inline(always)]
            fn drop(&mut self) {
                *self.1 = self.0.address();
            }
        }

        let table = self.dict.table_for_mut(self.hash);
        table.update(table.index_of(self.hash), self.position, |item| {
            let guard = AddressGuard(item, &mut self.address);
            change(guard.0)
        })
    }

    /// Records an expire time that was set inside the item without [`Self::update`].
    pub(crate) fn record_expire_time(&mut self, expire_ms: i64) {
        let table = self.dict.table_for_mut(self.hash);
        table.record_expire_time(table.index_of(self.hash), expire_ms);
    }

    #[inline]
    pub fn remove(self) -> T {
        self.remove_to_vacant().0
    }

    /// Removes the item, and returns it with a vacant slot for the same key.
    #[inline]
    pub(crate) fn remove_to_vacant(self) -> (T, Vacant<'a, T>) {
        let table = self.dict.table_for_mut(self.hash);
        let item = table.remove(table.index_of(self.hash), self.position);
        self.dict.len -= 1;
        self.dict.shrink_if_sparse();
        (item, Vacant { dict: self.dict, hash: self.hash })
    }
}

impl<'a, T: Item> Vacant<'a, T> {
    /// `item` has the key that was looked up.
    #[inline]
    pub fn insert(self, item: T) -> Occupied<'a, T> {
        let Self { dict, hash } = self;
        debug_assert_eq!(super::hash(item.view().key()), hash);
        dict.grow_if_full();
        let address = item.address();
        let position = dict.table_for_mut(hash).push(hash, item);
        dict.len += 1;
        Occupied { dict, hash, position, address }
    }
}
