//! Reads of several keys, in one round trip to each server that has some of them.

use std::time::Duration;

use ::redis::{Arg, Cmd, FromRedisValue, Pipeline, RedisResult, Value, from_redis_value, pipe};

use super::Redis;
use super::server_link::{Link, QUICK};

/// The answer to a command, and the revision that its connection's tracker gave with it.
type TrackedAnswer = (Value, Option<u64>);

#[derive(Clone, Copy)]
struct ReadOptions {
    limit: Duration,
    is_tracked: bool,
}

impl Redis {
    /// Runs reads. Each names its one key first, and none runs before the first.
    pub(super) async fn read<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        limit: Duration,
    ) -> RedisResult<T> {
        let is_tracked = false;
        let options = ReadOptions { limit, is_tracked };
        let answers = self.read_each(commands, options).await?.into_iter();
        let values = answers.map(|(value, _)| value).collect();
        Ok(from_redis_value(Value::Array(values))?)
    }

    pub(super) async fn read_tracked(
        &self,
        commands: &Pipeline,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        let (limit, is_tracked) = (QUICK, true);
        self.read_each(commands, ReadOptions { limit, is_tracked })
            .await
    }

    async fn read_each(
        &self,
        commands: &Pipeline,
        options: ReadOptions,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        if !self.deployment.is_cluster() {
            let read = |link| ask(link, commands, options);
            return self.read_at(b"", options.limit, read).await;
        }
        let mut answers = Vec::new();
        for (places, group) in self.by_node(commands) {
            let found = self.read_group(&group, options).await?;
            answers.extend(places.into_iter().zip(found));
        }
        answers.sort_by_key(|(place, _)| *place);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    /// The commands for each node, and their places among `commands`.
    fn by_node(&self, commands: &Pipeline) -> Vec<(Vec<usize>, Pipeline)> {
        let (mut nodes, mut groups) = (Vec::new(), Vec::new());
        for (place, command) in commands.cmd_iter().enumerate() {
            let node = self.first_node(key_of(command));
            let known = nodes.iter().position(|known| *known == node);
            let index = known.unwrap_or_else(|| {
                nodes.push(node);
                groups.push((Vec::new(), pipe()));
                groups.len() - 1
            });
            let (places, group) = &mut groups[index];
            places.push(place);
            group.add_command(command.clone());
        }
        groups
    }

    /// A redirect is for one key only, so after one each command finds its own way.
    async fn read_group(
        &self,
        group: &Pipeline,
        options: ReadOptions,
    ) -> RedisResult<Vec<TrackedAnswer>> {
        if group.len() > 1 {
            let key = group.cmd_iter().next().map(key_of).unwrap_or_default();
            let unless_redirected = |link| async move {
                match ask(link, group, options).await {
                    Err(error) if error.redirect_node().is_some() => Ok(None),
                    outcome => outcome.map(Some),
                }
            };
            if let Some(answers) = self.read_at(key, options.limit, unless_redirected).await? {
                return Ok(answers);
            }
        }
        let mut answers = Vec::new();
        for command in group.cmd_iter() {
            let mut alone = pipe();
            alone.add_command(command.clone());
            let read = |link| ask(link, &alone, options);
            answers.extend(self.read_at(key_of(command), options.limit, read).await?);
        }
        Ok(answers)
    }
}

async fn ask(
    mut link: Link,
    commands: &Pipeline,
    options: ReadOptions,
) -> RedisResult<Vec<TrackedAnswer>> {
    let (values, revision) = match link.tracker.clone() {
        Some(tracker) if options.is_tracked => tracker.query(&mut link, commands).await?,
        _ => (link.query(commands).await?, None),
    };
    Ok(values.into_iter().map(|value| (value, revision)).collect())
}

fn key_of(command: &Cmd) -> &[u8] {
    match command.args_iter().nth(1) {
        Some(Arg::Simple(key)) => key,
        _ => b"",
    }
}
