//! A client's link to its ensemble, across any number of connections. The layers above use only
//! this, and cannot tell which [`Transport`] lies under it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::config::Config;
use super::driver::{Driver, Wake};
use super::membership::Membership;
use super::network::{Network, Waker};
use super::observer::{Epoch, Observer};
use super::pending::Pending;
#[cfg(feature = "zookeeper")]
use super::relay::Relay;
use super::reply::Reply;
use super::request::Request;
use super::tcp::Tcp;
use super::wire::{Order, Wire};
use crate::parker::Parker;

#[derive(Clone)]
pub(crate) enum Transport {
    /// TCP, with the `zookeeper` crate doing what it can.
    #[cfg(feature = "zookeeper")]
    Relayed,
    /// TCP.
    Direct,
    /// Whatever network this makes, such as one to an ensemble in memory.
    Custom(Arc<dyn Fn() -> Box<dyn Network> + Send + Sync>),
}

pub(crate) struct Link {
    wire: Arc<Wire>,
    #[cfg(feature = "zookeeper")]
    relay: Option<Arc<Relay>>,
    is_closed: Arc<AtomicBool>,
    /// The latest list of members, until the driver takes it.
    learned: Arc<Mutex<Option<Membership>>>,
    waker: Waker,
    driver: Mutex<Option<JoinHandle<()>>>,
}

impl Link {
    /// Starts to connect. `observer` hears how it goes.
    pub(crate) fn open(
        config: &Arc<Config>,
        transport: &Transport,
        observer: Arc<dyn Observer>,
    ) -> io::Result<Link> {
        let (wire, is_closed) = (Arc::<Wire>::default(), Arc::<AtomicBool>::default());
        let unpark: Wake = Box::new(|_, _, parkers| parkers.iter().for_each(|it| it.unpark()));
        #[cfg(feature = "zookeeper")]
        let mut relay = None;
        let (network, wake): (Box<dyn Network>, Wake) = match transport {
            Transport::Custom(network) => (network(), unpark),
            Transport::Direct => (Box::new(Tcp::new(config)?), unpark),
            #[cfg(feature = "zookeeper")]
            Transport::Relayed => {
                let (callers_end, network, wake) = Relay::new(config, &wire)?;
                relay = Some(callers_end);
                (network, wake)
            }
        };
        let waker = network.waker();
        let (config, shared_wire, closed) = (config.clone(), wire.clone(), is_closed.clone());
        let learned = Arc::<Mutex<_>>::default();
        let driver = Driver::new(
            config,
            network,
            observer,
            wake,
            shared_wire,
            closed,
            learned.clone(),
        );
        let builder = thread::Builder::new().name("zklock-driver".into());
        let link = Link {
            driver: Mutex::new(Some(builder.spawn(move || driver.run())?)),
            wire,
            #[cfg(feature = "zookeeper")]
            relay,
            is_closed,
            learned,
            waker,
        };
        #[cfg(feature = "zookeeper")]
        if let Some(relay) = &link.relay {
            relay.start().inspect_err(|_| link.close())?;
        }
        Ok(link)
    }

    /// Sends requests, and returns at once. `parker` is unparked when all have their replies.
    pub(crate) fn send(
        &self,
        epoch: Epoch,
        requests: impl IntoIterator<Item = Request, IntoIter: ExactSizeIterator>,
        order: Order,
        parker: &Arc<Parker>,
    ) -> Pending {
        self.wire.send(epoch, requests.into_iter(), order, parker)
    }

    /// Makes one request, and blocks until the reply has come or the connection has failed. `None`
    /// means that the caller must `send` it instead, as one that is not patient always must.
    #[cfg_attr(not(feature = "zookeeper"), expect(unused_variables))]
    pub(crate) fn ask_blocking(
        &self,
        epoch: Epoch,
        request: &Request,
        caller: &Parker,
    ) -> Option<Reply> {
        #[cfg(feature = "zookeeper")]
        if let Some(relay) = self.relay.as_ref().filter(|_| caller.is_patient) {
            return relay.ask(epoch, request);
        }
        None
    }

    /// Has the driver dial these members too, in place of those that it learned before. The list
    /// must have been read in this link's own session.
    pub(crate) fn learn(&self, membership: Membership) {
        *self.learned.lock() = Some(membership);
        (self.waker)();
    }

    /// Closes the session if a server answers, and ends the threads.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        (self.waker)();
        let driver = self.driver.lock().take();
        #[cfg(feature = "zookeeper")]
        if let Some(relay) = &self.relay {
            // After closing the session, the driver serves the crate until that has gone.
            if !relay.stop() {
                return;
            }
        }
        if let Some(driver) = driver {
            let _ = driver.join();
        }
    }
}
