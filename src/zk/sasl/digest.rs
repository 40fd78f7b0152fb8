//! DIGEST-MD5 (RFC 2831), as Java's server speaks it.
//!
//! ```text
//! client: (empty)
//! server: realm, nonce
//! client: user, a nonce of its own, a hash of both nonces and the password
//! server: rspauth, another such hash, which shows that it knows the password too
//! ```

use std::{io, mem};

use uuid::Uuid;

use super::refusal::denied;

/// Every ZooKeeper server goes by this name, whatever its host.
const URI: &str = "zookeeper/zk-sasl-md5";

pub(super) struct Exchange {
    user: String,
    password: String,
    stage: Stage,
}

enum Stage {
    Start,
    AwaitingChallenge,
    AwaitingProof { expected: String },
    Ended,
}

impl Exchange {
    pub(super) fn new(user: &str, password: &str) -> Exchange {
        Exchange {
            user: user.into(),
            password: password.into(),
            stage: Stage::Start,
        }
    }

    pub(super) fn step(&mut self, token: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Start => {
                self.stage = Stage::AwaitingChallenge;
                Ok(Some(Vec::new()))
            }
            Stage::AwaitingChallenge if token.is_empty() => Err(denied(
                "the server does not offer DIGEST-MD5: it has no JAAS file, expects Kerberos, or \
                 needs zookeeper.fips-mode=false",
            )),
            Stage::AwaitingChallenge => {
                let (response, expected) = self.respond(token)?;
                self.stage = Stage::AwaitingProof { expected };
                Ok(Some(response.into_bytes()))
            }
            // This is how a server with allowSaslFailedClients says no.
            Stage::AwaitingProof { .. } if token.is_empty() => {
                Err(denied("the server refused the user name or password"))
            }
            Stage::AwaitingProof { expected } => match field(token, "rspauth") {
                Some(proof) if proof == expected => Ok(None),
                _ => Err(denied(
                    "the server did not prove that it knows the password",
                )),
            },
            Stage::Ended => Err(io::Error::other("SASL: a reply after the exchange ended")),
        }
    }

    /// The answer to a challenge, and the proof that the server must then give.
    fn respond(&self, challenge: &[u8]) -> io::Result<(String, String)> {
        let nonce = field(challenge, "nonce")
            .ok_or_else(|| denied("the server's challenge is not one of DIGEST-MD5"))?;
        let realm = field(challenge, "realm").unwrap_or_default();
        let cnonce = Uuid::new_v4().simple().to_string();

        let login = [&self.user, &realm, &self.password].map(|part| hashed_form(part));
        let secret = md5::compute(login.join(&b':'));
        let key = md5::compute([&secret.0, nonce.as_bytes(), cnonce.as_bytes()].join(&b':'));
        let proof = |method: &str| {
            let target = md5::compute(format!("{method}:{URI}"));
            let text = format!("{key:x}:{nonce}:00000001:{cnonce}:auth:{target:x}");
            format!("{:x}", md5::compute(text))
        };
        let response = format!(
            "charset=utf-8,username={},realm={},nonce={},nc=00000001,cnonce=\"{cnonce}\",\
             digest-uri=\"{URI}\",response={},qop=auth",
            quoted(&self.user),
            quoted(&realm),
            quoted(&nonce),
            proof("AUTHENTICATE"),
        );
        Ok((response, proof("")))
    }
}

/// Java hashes the user, the realm and the password each as Latin-1 if it fits, else as UTF-8.
fn hashed_form(text: &str) -> Vec<u8> {
    let latin1: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
    latin1.unwrap_or_else(|_| text.into())
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The first value of `name` in a list like `realm="a, \"b\"",charset=utf-8`.
fn field(list: &[u8], name: &str) -> Option<String> {
    let mut items = Vec::new();
    let (mut item, mut in_quotes) = (String::new(), false);
    let mut chars = str::from_utf8(list).ok()?.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => in_quotes = !in_quotes,
            '\\' if in_quotes => item.push(chars.next()?),
            c if in_quotes => item.push(c),
            ',' => items.push(mem::take(&mut item)),
            c if c.is_ascii_whitespace() => {}
            c => item.push(c),
        }
    }
    if !in_quotes {
        items.push(item);
    }
    let mut pairs = items.iter().filter_map(|item| item.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHALLENGE: &[u8] = b"realm=\"zk-sasl-md5\",nonce=\"abc=\",charset=utf-8";

    fn challenged() -> Exchange {
        let mut exchange = Exchange::new("alice", "secret");
        assert_eq!(exchange.step(b"").unwrap(), Some(Vec::new()));
        exchange
    }

    #[test]
    fn any_quoted_text_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = ['"', '\\', ',', '=', ' ', 'a', 'ü', '鍵'];
        for length in 0..500 {
            let pick = |_| random.choice(alphabet).unwrap();
            let text: String = (0..length % 9).map(pick).collect();
            let list = format!("a={0}, Name = {0},b=c", quoted(&text));
            assert_eq!(field(list.as_bytes(), "name"), Some(text));
        }
    }

    #[test]
    fn a_malformed_challenge_is_refused() {
        for challenge in [
            &b""[..],
            b"realm=x",
            b"nonce=\"open",
            b"nonce=\"\\",
            b"\xff",
        ] {
            let error = challenged().step(challenge).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
        }
    }

    #[test]
    fn the_clients_own_hash_is_no_proof_and_a_refusal_is_final() {
        let mut exchange = challenged();
        let response = exchange.step(CHALLENGE).unwrap().unwrap();
        let echo = format!("rspauth={}", field(&response, "response").unwrap());
        let error = exchange.step(echo.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
        assert!(exchange.step(b"").is_err());
    }
}
