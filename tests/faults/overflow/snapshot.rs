//! Writes a ZooKeeper snapshot in which directories have already counted many creates, and values
//! many writes.

/// A snapshot of these directories, parents first, each with its next sequence number. The
/// `values` in them hold the number 0, each at its version.
pub fn with(directories: &[(String, i32)], values: &[(String, i32)]) -> Vec<u8> {
    let mut bytes = b"ZKSN".to_vec();
    let (format, database, sessions, acls) = (2i32, -1i64, 0i32, 0i32);
    bytes.extend(format.to_be_bytes());
    bytes.extend(database.to_be_bytes());
    bytes.extend([sessions, acls].map(i32::to_be_bytes).concat());
    for path in ["", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"] {
        node(&mut bytes, path, "", 0, 0);
    }
    for (path, creates) in directories {
        node(&mut bytes, path, "", 0, *creates);
    }
    for (path, version) in values {
        node(&mut bytes, path, "0", *version, 0);
    }
    text(&mut bytes, "/");
    bytes.extend(adler32(&bytes).to_be_bytes());
    text(&mut bytes, "/");
    bytes
}

fn node(bytes: &mut Vec<u8>, path: &str, data: &str, version: i32, creates: i32) {
    let (open_acl, acl_version) = (-1i64, 0);
    let (zxids_and_times, owner_and_child_zxid) = ([0; 32], [0; 16]);
    text(bytes, path);
    text(bytes, data);
    bytes.extend(open_acl.to_be_bytes());
    bytes.extend(zxids_and_times);
    bytes.extend(
        [version, creates, acl_version]
            .map(i32::to_be_bytes)
            .concat(),
    );
    bytes.extend(owner_and_child_zxid);
}

fn text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_be_bytes());
    bytes.extend(text.as_bytes());
}

fn adler32(bytes: &[u8]) -> u64 {
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u64::from(byte)) % 65521;
        (low, (high + low) % 65521)
    });
    high << 16 | low
}
