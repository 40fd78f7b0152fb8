//! One set of scenarios, run over every flavour that they apply to, on every transport.

mod exclusion;
mod leases;
mod own_thread;
mod poison;
mod values;
mod waiting;

use std::sync::Arc;

use zklock::Client;

use crate::common::Observer;
use crate::flavour::{Counter, Flavour};
use crate::support::{Transport, await_nodes, nodes, observer_of};

/// A lock on a fresh path.
pub struct Scene {
    flavour: Flavour,
    transport: Transport,
    path: String,
    client: Client,
    lock: Arc<dyn Counter>,
}

impl Scene {
    fn new(flavour: Flavour, transport: Transport) -> Self {
        let (client, path) = (transport.client(), transport.unique_path());
        let lock = flavour.counter(&client, &path);
        Self {
            flavour,
            transport,
            path,
            client,
            lock,
        }
    }

    /// The same lock as another process would have it.
    fn rival(&self) -> Arc<dyn Counter> {
        self.flavour.counter(&self.transport.client(), &self.path)
    }

    /// Another object on the same session.
    fn twin(&self) -> Arc<dyn Counter> {
        self.flavour.counter(&self.client, &self.path)
    }

    /// The three ways to stand outside a held lock; use them from another thread.
    fn outsiders(&self) -> [Arc<dyn Counter>; 3] {
        [self.lock.clone(), self.twin(), self.rival()]
    }

    fn observer(&self) -> &Observer {
        observer_of(&self.path)
    }

    fn queue(&self) -> String {
        self.flavour.queue(&self.path)
    }

    /// Only a batch may keep its node after the release.
    #[track_caller]
    fn assert_released(&self) {
        if self.flavour.is_batched() {
            await_nodes(&self.path, 0);
        }
        assert_eq!(nodes(&self.path), [""; 0]);
    }
}

macro_rules! tests {
    ($flavour:ident, $module:ident: $($scenario:ident)*) => {$(
        #[test]
        fn $scenario() {
            let scene = crate::suite::Scene::new(crate::flavour::Flavour::$flavour, super::TRANSPORT);
            crate::suite::$module::$scenario(&scene);
        }
    )*};
}

macro_rules! group {
    ($flavour:ident, any) => {
        tests!($flavour, exclusion:
            every_form_takes_a_free_lock
            a_change_is_there_at_the_next_lock
            a_try_fails_while_it_is_held
            threads_on_one_object_lose_no_update
            sessions_and_objects_never_overlap
            waiters_enter_in_the_order_they_came
            other_paths_are_independent
        );
        tests!($flavour, waiting:
            timed_forms_run_out_and_leave_nothing
            every_waiting_form_enters_at_the_release
            a_cancel_ends_the_wait_and_leaves_nothing
            a_cancel_that_came_first_takes_no_lock
            a_cancel_after_the_grant_changes_nothing
            a_waiter_that_leaves_does_not_let_the_next_one_in
            closing_the_client_ends_holders_and_waiters
        );
        tests!($flavour, leases:
            a_lease_ends_with_its_guard
            tokens_grow_from_holder_to_holder
            a_holder_whose_node_is_deleted_has_lost
        );
    };
    ($flavour:ident, poisons) => {
        tests!($flavour, poison:
            a_panic_poisons_until_it_is_cleared
            a_holder_can_clear_the_poison
            a_lock_taken_during_a_panic_is_not_poisoned
            a_waiter_learns_of_the_panic
        );
    };
    ($flavour:ident, not_robust) => {
        tests!($flavour, poison: poison_stays_with_its_object);
    };
    ($flavour:ident, robust) => {
        tests!($flavour, poison:
            a_panic_poisons_every_robust_user
            a_lost_hold_poisons_every_robust_user
            a_clean_release_poisons_nobody
        );
    };
    ($flavour:ident, not_reentrant) => {
        tests!($flavour, own_thread:
            waiting_for_oneself_is_a_deadlock
            a_bounded_wait_for_oneself_runs_out
        );
    };
    ($flavour:ident, local) => {
        tests!($flavour, values: a_local_value_stays_in_its_object);
    };
    ($flavour:ident, stored) => {
        tests!($flavour, values:
            a_stored_value_reaches_other_sessions
            sessions_lose_no_stored_update
            an_unchanged_value_is_not_written
            a_panic_writes_nothing
            a_lost_holder_writes_nothing
            data_of_another_type_is_refused_and_kept
        );
    };
}

macro_rules! flavours {
    ($($module:ident = $flavour:ident: $($group:ident)*;)*) => {$(
        mod $module {
            group!($flavour, any);
            $(group!($flavour, $group);)*
        }
    )*};
}

macro_rules! transport {
    ($name:ident = $transport:ident) => {
        mod $name {
            const TRANSPORT: super::Transport = super::Transport::$transport;

            flavours! {
                mutex = Mutex: local poisons not_robust not_reentrant;
                stored_mutex = Stored: stored poisons not_robust not_reentrant;
                robust_mutex = Robust: local poisons robust not_reentrant;
                batched_mutex = Batched: local poisons not_robust not_reentrant;
                batched_stored_mutex = BatchedStored: stored poisons not_robust not_reentrant;
                robust_batched_stored_mutex = RobustBatchedStored: stored poisons robust not_reentrant;
                owned_mutex = Owned: local poisons not_robust not_reentrant;
                rwlock = Write: local poisons not_robust not_reentrant;
                stored_rwlock = StoredWrite: stored poisons not_robust not_reentrant;
                robust_rwlock = RobustWrite: local poisons robust not_reentrant;
                reentrant = Reentrant: local poisons not_robust;
                stored_reentrant = StoredReentrant: stored poisons not_robust;
                robust_reentrant = RobustReentrant: local poisons robust;
                semaphore_of_one = Permit: ;
                multi_lock = StoredMulti: local poisons not_robust not_reentrant;
            }
        }
    };
}

transport!(default = Default);
transport!(direct = Direct);
transport!(memory = Memory);
