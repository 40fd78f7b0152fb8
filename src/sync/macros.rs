//! The methods that read the same on every lock and every guard.

/// The blocking, try and timed forms of a method that takes a [`Wait`](crate::Wait).
macro_rules! wait_forms {
    ($with:ident -> $guard:ty: $blocking:ident, $try:ident, $for:ident, $until:ident) => {
        #[doc = concat!("Waits as long as it takes. [`", stringify!($with), "`](Self::", stringify!($with), ") lists the errors.")]
        pub fn $blocking(&self) -> $crate::Result<$guard> {
            self.$with($crate::Wait::forever())
        }

        /// Asks the server once, and fails with [`WouldBlock`](crate::ErrorKind::WouldBlock) if
        /// another contender is in the way. It waits up to the connection timeout for the answer.
        pub fn $try(&self) -> $crate::Result<$guard> {
            self.$with($crate::Wait::one_try())
        }

        /// Fails with [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the
        /// network does. Zero means one try.
        pub fn $for(&self, timeout: std::time::Duration) -> $crate::Result<$guard> {
            self.$with($crate::Wait::timeout(timeout))
        }

        /// Fails with [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network
        /// does. A deadline that has passed means one try.
        pub fn $until(&self, deadline: std::time::Instant) -> $crate::Result<$guard> {
            self.$with($crate::Wait::until(deadline))
        }
    };
}

/// What a lock with the fields `raw` and `value` has beside its ways of locking.
macro_rules! lock_common {
    ($lock:ident, $exclusive:expr, $cell_mut:expr, $cell_into:expr) => {
        impl<T, S> $lock<T, S> {
            /// Makes poison reach every process that also uses `robust`, and makes a holder that
            /// crashes or loses the lock poison it too. It costs a read and two writes for each
            /// exclusive hold.
            #[must_use]
            pub fn robust(mut self) -> Self {
                self.raw = self.raw.robust();
                self
            }

            /// The lock's path, without the chroot.
            pub fn path(&self) -> &str {
                self.raw.path.as_str()
            }

            /// Whether the lock is poisoned. It does no I/O, so for a [`robust`](Self::robust)
            /// lock this is the state at this object's last grant or release.
            pub fn is_poisoned(&self) -> bool {
                self.raw.is_poisoned()
            }

            /// Declares the protected state sound again.
            ///
            /// A [`robust`](Self::robust) lock is cleared under the exclusive lock: the calling
            /// thread's, when that is released, or else one that this call waits for.
            ///
            /// # Errors
            ///
            /// Only for a robust lock: those of locking it.
            pub fn clear_poison(&self) -> $crate::Result<()> {
                self.raw.clear_poison($exclusive)
            }
        }

        impl<T> $lock<T, $crate::Local> {
            /// Borrows this process's value without locking, so other processes are not kept out.
            ///
            /// # Errors
            ///
            /// [`Poisoned`](crate::ErrorKind::Poisoned).
            pub fn get_mut(&mut self) -> $crate::Result<&mut T> {
                self.raw.check_poison()?;
                self.value
                    .local_mut()
                    .and_then($cell_mut)
                    .ok_or_else(|| self.raw.leaked())
            }

            /// Returns this process's value.
            ///
            /// # Errors
            ///
            /// [`Poisoned`](crate::ErrorKind::Poisoned), and the value is dropped. To keep it,
            /// call [`clear_poison`](Self::clear_poison) first.
            pub fn into_inner(self) -> $crate::Result<T> {
                self.raw.check_poison()?;
                self.value
                    .into_local()
                    .and_then($cell_into)
                    .ok_or_else(|| self.raw.leaked())
            }
        }

        #[cfg(feature = "serde")]
        impl<T: serde::Serialize + serde::de::DeserializeOwned> $lock<T, $crate::Stored> {
            /// A lock whose value lives in ZooKeeper, where every process sees it. Does no I/O.
            ///
            /// The value is read after each grant and, if it has changed, written as JSON before
            /// the release. `initial` stands in while nothing is stored. End a guard that writes
            /// with `unlock()`, since a drop cannot report a failure.
            ///
            /// # Errors
            ///
            /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path, or a value that is
            /// over 1,000,000 bytes or would not read back.
            pub fn stored(client: &$crate::Client, path: &str, initial: T) -> $crate::Result<Self> {
                let raw = $crate::sync::raw::RawLock::new(client, path, true)?;
                let value = $crate::sync::value::Value::stored(&initial, &raw.path)?;
                Ok(Self::from_parts(raw, value))
            }
        }

        // As in std: poison is what makes a lock safe to use after a caught panic.
        impl<T, S> std::panic::UnwindSafe for $lock<T, S> {}
        impl<T, S> std::panic::RefUnwindSafe for $lock<T, S> {}

        impl<T, S> std::fmt::Debug for $lock<T, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.raw.describe(stringify!($lock), f)
            }
        }
    };
}

/// Everything about a guard with the field `held`, but `DerefMut`.
macro_rules! guard_common {
    ($guard:ident) => {
        impl<T, S> $guard<'_, T, S> {
            /// Does what dropping the guard does, and reports how it went. `Ok` means that a
            /// changed stored value has been written, durably and exactly once.
            ///
            /// # Errors
            ///
            /// The guard is released in every case, and every error but `UnknownOutcome` means
            /// that nothing was written.
            ///
            /// - [`Lost`](crate::ErrorKind::Lost): the lease had ended, so someone else may have
            ///   had the lock meanwhile.
            /// - [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome): the write was sent, and the
            ///   lease ended before an answer came.
            /// - [`InvalidInput`](crate::ErrorKind::InvalidInput): the new value is too large, or
            ///   would not read back.
            pub fn unlock(self) -> $crate::Result<()> {
                self.held.unlock()
            }

            /// This guard's claim to the lock: whether it still holds, and its fencing token.
            pub fn lease(&self) -> $crate::Lease {
                self.held.lease()
            }
        }

        impl<T, S> $crate::sync::multi::Part for $guard<'_, T, S> {
            fn is_held(&self) -> bool {
                self.held.lease().is_held()
            }

            fn confirm(&self, wait: &$crate::Wait) -> $crate::Result<()> {
                self.held.confirm(wait)
            }

            fn abandon(self) -> $crate::queue::Departure {
                self.held.abandon()
            }
        }

        impl<T, S> std::ops::Deref for $guard<'_, T, S> {
            type Target = T;

            fn deref(&self) -> &T {
                self.held.value()
            }
        }

        impl<T, S> std::panic::UnwindSafe for $guard<'_, T, S> {}
        impl<T: std::panic::RefUnwindSafe, S> std::panic::RefUnwindSafe for $guard<'_, T, S> {}

        impl<T: std::fmt::Debug, S> std::fmt::Debug for $guard<'_, T, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: std::fmt::Display, S> std::fmt::Display for $guard<'_, T, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}

/// Lets a lock be a member of a multi-lock, which takes it by the method `$with`.
macro_rules! member {
    ($lock:ident, $with:ident -> $guard:ident) => {
        impl<T, S> $crate::sync::multi::Member for $lock<T, S> {
            type Guard<'a>
                = $guard<'a, T, S>
            where
                Self: 'a;

            fn full_path(&self) -> &str {
                self.raw.path.full()
            }

            fn take(&self, wait: $crate::Wait) -> $crate::Result<$guard<'_, T, S>> {
                self.$with(wait)
            }
        }
    };
}

pub(super) use {guard_common, lock_common, member, wait_forms};
