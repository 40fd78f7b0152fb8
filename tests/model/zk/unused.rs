//! Names that the source needs in order to compile, for things that no scenario uses.

use std::io;
use std::sync::Arc;

use super::config::Config;
use super::network::Network;

#[derive(Default)]
pub(crate) struct Ensemble(());

impl Ensemble {
    pub(crate) fn network(&self) -> Box<dyn Network> {
        unreachable!("a scenario connects through a `Route`")
    }
}

pub(super) mod tcp {
    /// The driver never gets one, so any network will do as its type.
    pub(crate) use crate::zk::socket::SimulatedNetwork as Tcp;

    impl Tcp {
        pub(crate) fn new(_: &super::Config) -> std::io::Result<Tcp> {
            Err(std::io::ErrorKind::Unsupported.into())
        }
    }
}

pub(super) mod relay {
    use super::*;
    use crate::zk::{Epoch, Reply, Request, driver::Wake, wire::Wire};

    pub(in crate::zk) enum Relay {}

    impl Relay {
        pub(in crate::zk) fn new(
            _: &Config,
            _: &Wire,
        ) -> io::Result<(Arc<Relay>, Box<dyn Network>, Wake)> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn start(&self) -> io::Result<()> {
            match *self {}
        }

        pub(crate) fn ask(&self, _: Epoch, _: &Request) -> Option<Reply> {
            match *self {}
        }

        pub(crate) fn stop(&self) -> bool {
            match *self {}
        }
    }
}

pub(super) mod sasl {
    #[derive(Clone)]
    pub(crate) enum Sasl {
        Digest { user: String, password: String },
        Kerberos(Kerberos),
    }

    #[derive(Clone)]
    pub struct Kerberos;

    impl Kerberos {
        pub(crate) fn new() -> Kerberos {
            Kerberos
        }

        pub(crate) fn service<T>(self, _: T) -> Kerberos {
            self
        }

        pub(crate) fn keytab<T, U>(self, _: T, _: U) -> Kerberos {
            self
        }
    }

    pub(crate) enum Exchange {}

    impl Sasl {
        pub(crate) fn size(&self) -> usize {
            0
        }

        pub(crate) fn check(&self) -> crate::Result<()> {
            unreachable!("the in-memory server has no SASL")
        }
    }

    impl Exchange {
        pub(crate) fn step(&mut self, _: Option<&[u8]>) -> std::io::Result<Option<Vec<u8>>> {
            match *self {}
        }
    }
}

pub(super) mod tls {
    #[derive(Clone)]
    pub struct Tls;

    pub(crate) enum Connector {}

    impl Tls {
        pub(crate) fn new<T>(_: T) -> Tls {
            Tls
        }

        pub(crate) fn client_certificate<T>(self, _: T, _: T) -> Tls {
            self
        }

        pub(crate) fn load(&self) -> crate::Result<Connector> {
            unreachable!("the in-memory server has no TLS")
        }
    }
}
