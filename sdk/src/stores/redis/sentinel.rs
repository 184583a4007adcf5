//! Asking Redis's sentinels which server is the master.
//!
//! The redis crate's own sentinel client makes its own connections, so it could not use our TLS.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ::redis::{
    ConnectionAddr, ErrorKind, RedisConnectionInfo, RedisError, RedisResult, ServerErrorKind,
    Value, pipe,
};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout_at};

use super::connection::most_informative;
use super::server_link::Link;
use super::tls::RedisTls;
use crate::logging;

/// How long other sentinels have to answer once one has, so that a silent one holds nothing up.
const GRACE: Duration = Duration::from_millis(300);
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Sentinels {
    pub(super) addresses: Vec<ConnectionAddr>,
    pub(super) master_name: String,
    /// How to sign in to a sentinel, which has accounts of its own.
    pub(super) login: RedisConnectionInfo,
    /// Whether too few answered when they were last asked.
    pub(super) were_too_few: Arc<AtomicBool>,
}

impl Sentinels {
    /// The server that most sentinels name, or those that tie.
    pub(super) async fn elect(&self, tls: Option<&RedisTls>) -> RedisResult<Vec<ConnectionAddr>> {
        let mut answers = FuturesUnordered::new();
        for sentinel in &self.addresses {
            answers.push(async move { self.ask(sentinel, &mut None, tls).await });
        }
        let (mut votes, mut failures) = (Votes::default(), Vec::new());
        while votes.most() == 0 {
            match answers.next().await {
                Some(Ok(named)) => votes.0.push(named),
                Some(Err(error)) => failures.push(error),
                None => return Err(most_informative(failures)),
            }
        }
        let deadline = Instant::now() + GRACE;
        while votes.most() * 2 <= self.addresses.len()
            && let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await
        {
            votes.0.extend(answer);
        }
        Ok(votes.leaders())
    }

    /// Ends once the sentinels have chosen another master. A master that they cannot reach is never
    /// told, and goes on taking writes that no new reader will see.
    pub(super) async fn until_replaced(self, master: ConnectionAddr, tls: Option<RedisTls>) {
        let mut links = vec![None; self.addresses.len()];
        loop {
            sleep(RECHECK_INTERVAL).await;
            let mut answers = Vec::new();
            for (sentinel, link) in self.addresses.iter().zip(&mut links) {
                answers.push(self.ask(sentinel, link, tls.as_ref()));
            }
            let votes = Votes(join_all(answers).await.into_iter().flatten().collect());
            self.warn_if_too_few(votes.0.len());
            if votes.replace(&master, self.addresses.len()) {
                return;
            }
        }
    }

    fn warn_if_too_few(&self, answers: usize) {
        let sentinels = self.addresses.len();
        let are_too_few = !is_quorum(answers, sentinels);
        if !self.were_too_few.swap(are_too_few, Ordering::Relaxed) && are_too_few {
            logging::warn!(
                "only {answers} of {sentinels} Redis sentinels name a master, so a failover could go unseen"
            );
        }
    }

    /// The master, as far as one sentinel knows. `kept` holds the connection while it works.
    async fn ask(
        &self,
        sentinel: &ConnectionAddr,
        kept: &mut Option<Link>,
        tls: Option<&RedisTls>,
    ) -> RedisResult<ConnectionAddr> {
        let mut question = pipe();
        question.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME");
        question.arg(&self.master_name);
        let answer = async {
            let mut link = match kept.take() {
                Some(link) => link,
                None => Link::open(sentinel, &self.login, tls, None).await?,
            };
            let answer = link.query(&question).await?;
            *kept = Some(link);
            RedisResult::Ok(answer)
        };
        let (kind, problem) = match answer.await {
            Ok((Some((host, port)),)) => return Ok(ConnectionAddr::Tcp(host, port)),
            Ok((None,)) => (
                ErrorKind::Client,
                format!("it watches no master named `{}`", self.master_name),
            ),
            Err(error) if error.code() == Some("NOAUTH") => (
                ErrorKind::AuthenticationFailed,
                "it needs a password; add ?sentinel_password=... to the URL".to_owned(),
            ),
            Err(error) => (error.kind(), error.to_string()),
        };
        let detail = format!("{sentinel}: {problem}");
        Err((kind, "no sentinel named a master", detail).into())
    }
}

/// Fewer than half of the sentinels may be just those that have not heard of the last failover.
fn is_quorum(votes: usize, sentinels: usize) -> bool {
    votes * 2 >= sentinels
}

/// The server that each sentinel named.
#[derive(Default)]
struct Votes(Vec<ConnectionAddr>);

impl Votes {
    fn count(&self, server: &ConnectionAddr) -> usize {
        self.0.iter().filter(|named| *named == server).count()
    }

    fn most(&self) -> usize {
        let counts = self.0.iter().map(|named| self.count(named));
        counts.max().unwrap_or(0)
    }

    fn replace(&self, master: &ConnectionAddr, sentinels: usize) -> bool {
        is_quorum(self.most(), sentinels) && self.count(master) < self.most()
    }

    fn leaders(&self) -> Vec<ConnectionAddr> {
        let mut leaders = Vec::new();
        for named in &self.0 {
            if self.count(named) == self.most() && !leaders.contains(named) {
                leaders.push(named.clone());
            }
        }
        leaders
    }
}

/// Fails if the server is a replica, since a sentinel may not have heard of a failover yet.
pub(super) async fn expect_master(link: &mut Link) -> RedisResult<()> {
    // Unlike `ROLE`, `HELLO` is open to every account.
    let protocol = if link.tracker.is_some() { 3 } else { 2 };
    let (greeting,): (HashMap<String, Value>,) =
        link.query(pipe().cmd("HELLO").arg(protocol)).await?;
    match greeting.get("role") {
        Some(Value::BulkString(role)) if role == b"master" => Ok(()),
        _ => Err(RedisError::from((
            ErrorKind::Server(ServerErrorKind::ReadOnly),
            "the server that the sentinels named is a replica",
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::{ConnectionAddr, Votes};

    #[test]
    fn a_master_is_left_only_for_one_that_more_sentinels_name_and_at_least_half() {
        let server = |name: char| ConnectionAddr::Tcp(name.into(), 1);
        // Each letter is a sentinel's answer, and a dash is its silence.
        for (answers, is_left) in [
            ("a", false),
            ("b", true),
            ("-", false),
            ("ab", false),
            ("b-", true),
            ("aab", false),
            ("abb", true),
            ("ab-", false),
            ("b--", false),
            ("bb-", true),
        ] {
            let votes = Votes(answers.replace('-', "").chars().map(server).collect());
            assert_eq!(
                votes.replace(&server('a'), answers.len()),
                is_left,
                "{answers}"
            );
        }
    }
}
