//! Who may touch the nodes that a client creates.

use std::fmt;
use std::ops::BitOr;

/// The access control list that a client puts on every node it creates, parents included.
///
/// Everyone who contends for a lock needs to read, create, delete and write under its path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acl {
    /// Anyone may do anything.
    #[default]
    Open,
    /// Only clients that authenticate as this one did, by password or by certificate.
    CreatorOnly,
    /// Exactly these entries.
    List(Vec<AclEntry>),
}

impl Acl {
    pub(crate) fn entries(&self) -> Vec<AclEntry> {
        match self {
            Acl::Open => vec![AclEntry::new("world", "anyone", Permissions::ALL)],
            Acl::CreatorOnly => vec![AclEntry::new("auth", "", Permissions::ALL)],
            Acl::List(entries) => entries.clone(),
        }
    }

    /// How many bytes the entries take in a request.
    pub(crate) fn size(&self) -> usize {
        let size = |entry: &AclEntry| 12 + entry.scheme.len() + entry.id.len();
        self.entries().iter().map(size).sum()
    }
}

/// One line of an [`Acl::List`].
#[derive(Clone, PartialEq, Eq)]
pub struct AclEntry {
    pub(crate) scheme: String,
    pub(crate) id: String,
    pub(crate) permissions: Permissions,
}

impl AclEntry {
    /// Grants `permissions` to `id` under one of the server's schemes: `world` and `anyone`,
    /// `auth` and an empty id (the creator), `digest` and `user:hash`, `ip` and a network, or
    /// `x509` and a certificate's subject.
    pub fn new(scheme: &str, id: &str, permissions: Permissions) -> AclEntry {
        AclEntry {
            scheme: scheme.into(),
            id: id.into(),
            permissions,
        }
    }
}

/// Leaves out the id: a digest id holds a password hash that is cheap to crack.
impl fmt::Debug for AclEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AclEntry")
            .field("scheme", &self.scheme)
            .field("permissions", &self.permissions)
            .finish_non_exhaustive()
    }
}

/// A set of ZooKeeper permissions. Combine them with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permissions(u8);

impl Permissions {
    /// Read a node and list its children.
    pub const READ: Permissions = Permissions(1);
    /// Change a node's data.
    pub const WRITE: Permissions = Permissions(2);
    /// Create children.
    pub const CREATE: Permissions = Permissions(4);
    /// Delete children.
    pub const DELETE: Permissions = Permissions(8);
    /// Change the ACL.
    pub const ADMIN: Permissions = Permissions(16);
    /// All of the above.
    pub const ALL: Permissions = Permissions(31);

    /// As ZooKeeper numbers them.
    pub(crate) fn bits(self) -> i32 {
        self.0.into()
    }
}

impl BitOr for Permissions {
    type Output = Permissions;

    fn bitor(self, other: Permissions) -> Permissions {
        Permissions(self.0 | other.0)
    }
}
