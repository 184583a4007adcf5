//! Every method of [`Client`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::read::{Request, Stage, Tracker, secure_mode_hash};
use super::{
    AllFlags, AllFlagsOptions, Client, ClientBuilder, ContextView, CustomEvent, Detail,
    Explanation, Flag, FlagChanges, NotReady, SdkKind, VisibleFlags, Watch, ready,
};
use crate::context::{Context, cut_short};
use crate::data_system::Command;
use crate::dataset::{Audience, HistoryEntry, Layer, Updates};
use crate::error::{ConfigError, SourceError};
use crate::events::{DeliveryHandle, EventForwarder, EventStats, FlushError, Platform};
use crate::model::{ChangeSet, ItemKind};
use crate::runtime::{block_on, within};
use crate::sdk_key::SdkKey;
use crate::sources::{Files, constant_flag};
use crate::status::{Status, StatusChanges, StatusEvent};
use crate::stores::BigSegmentStoreStatus;

/// # Starting
impl Client {
    /// Starts to configure a client for the environment with this SDK key.
    pub fn builder(sdk_key: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::new(SdkKey::parse(sdk_key.as_ref()))
    }

    /// Serves the flags of a JSON or YAML file, or a folder of them, and reloads on each save. It
    /// needs no key, uses no network and sends no events. [`Files`] shows the format.
    ///
    /// The flags can be read as soon as this returns.
    ///
    /// # Errors
    ///
    /// If the file is missing or bad. The message gives its name, the line and the cause.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, ConfigError> {
        ClientBuilder::for_files(Files::new(path))?.start()
    }

    /// Waits until there are flags to serve, from a source, the cache file, a store or a flag file.
    /// This is the wait for a service that is starting: with a cache file it ends at once, even in
    /// an outage. With a source, it never takes longer than [`ready`](Self::ready) takes to succeed.
    ///
    /// # Errors
    ///
    /// When `timeout` has passed, or as soon as it is clear that no flags will come within it. The
    /// client keeps trying either way, and meanwhile serves the defaults.
    pub async fn wait_for_flags(&self, timeout: Duration) -> Result<(), NotReady> {
        ready::any_flags(self, timeout).await
    }

    /// Like [`wait_for_flags`](Self::wait_for_flags), for code that is not async.
    pub fn wait_for_flags_blocking(&self, timeout: Duration) -> Result<(), NotReady> {
        block_on(self.wait_for_flags(timeout))
    }

    /// Waits until a source has delivered flags, or confirmed those in the cache file. With no
    /// sources, it waits until the store has answered, if there is one.
    ///
    /// # Errors
    ///
    /// When `timeout` has passed, or at once if every source is parked beyond it. The client keeps
    /// trying either way, and meanwhile serves cached or stored flags, or else the defaults.
    pub async fn ready(&self, timeout: Duration) -> Result<(), NotReady> {
        ready::ready(self, timeout).await
    }

    /// Like [`ready`](Self::ready), for code that is not async.
    pub fn ready_blocking(&self, timeout: Duration) -> Result<(), NotReady> {
        block_on(self.ready(timeout))
    }

    /// Makes sure that the flags are no older than `max_age`, waiting up to `timeout` for that.
    ///
    /// With [`DataSystem::on_demand`](crate::DataSystem::on_demand) this is what fetches flags.
    /// Fresh flags cost no request, and callers at the same time share one. With synchronizers,
    /// which fetch by themselves, it only checks.
    ///
    /// # Errors
    ///
    /// If the flags are older and could not be fetched, or the source is sitting out a wait after
    /// a failure. The flags held are still served.
    pub async fn refresh(&self, max_age: Duration, timeout: Duration) -> Result<(), NotReady> {
        ready::refreshed(self, max_age, timeout).await
    }

    /// Like [`refresh`](Self::refresh), for code that is not async.
    pub fn refresh_blocking(&self, max_age: Duration, timeout: Duration) -> Result<(), NotReady> {
        block_on(self.refresh(max_age, timeout))
    }
}

/// # Reading flags
impl Client {
    /// Returns a flag's value for a context.
    ///
    /// This never fails, and waits only if it needs a [store](crate::stores). It gives the flag's
    /// default if there are no flags yet, or the flag is missing or malformed, or its value does
    /// not fit `T`. An integer type takes any number in its range, cut toward zero, unless the flag
    /// is declared with [`Flag::exact`].
    ///
    /// ```
    /// use flagkeel::{Client, Context, Flag};
    ///
    /// const PAGE_SIZE: Flag<u32> = Flag::new("page-size", || 20);
    ///
    /// fn page_size(client: &Client, user: &Context) -> u32 {
    ///     client.get(&PAGE_SIZE, user)
    /// }
    /// ```
    #[inline]
    pub fn get<T: DeserializeOwned + Serialize>(&self, flag: &Flag<T>, context: &Context) -> T {
        let (reader, request) = (&self.reader, Request::new("get", flag.key, context));
        reader.value_or_else(
            &reader.snapshot(),
            request.exact(flag.is_exact),
            flag.default,
        )
    }

    /// Like [`get`](Self::get), for a key that is known only at run time.
    #[inline]
    pub fn variation<T: DeserializeOwned + Serialize>(
        &self,
        key: &str,
        context: &Context,
        default: T,
    ) -> T {
        let (reader, request) = (&self.reader, Request::new("variation", key, context));
        reader.value_or(&reader.snapshot(), request, default)
    }

    /// Like [`get`](Self::get), and also says how the value was reached.
    pub fn detail<T: DeserializeOwned + Serialize>(
        &self,
        flag: &Flag<T>,
        context: &Context,
    ) -> Detail<T> {
        let request = Request::new("detail", flag.key, context).with_reason();
        let request = request.exact(flag.is_exact);
        let snapshot = self.reader.snapshot();
        let (value, answer) = self.reader.read_or_else(&snapshot, request, flag.default);
        answer.detail(value)
    }

    /// Like [`variation`](Self::variation), and also says how the value was reached.
    pub fn variation_detail<T: DeserializeOwned + Serialize>(
        &self,
        key: &str,
        context: &Context,
        default: T,
    ) -> Detail<T> {
        let request = Request::new("variation_detail", key, context).with_reason();
        let snapshot = self.reader.snapshot();
        let (value, answer) = self.reader.read_or(&snapshot, request, default);
        answer.detail(value)
    }

    /// Evaluates a flag as a read does, and tells of each prerequisite, target, rule, clause and
    /// segment that was tried. This runs no hooks and records no events.
    ///
    /// The values of private attributes are hidden: the context's own, and those that the client's
    /// [`Events`](crate::Events) name.
    pub fn explain(&self, key: &str, context: &Context) -> Explanation {
        self.reader.explain(key, context, &self.control.privacy)
    }

    /// Takes the flags as they are now, for reading with one context.
    pub fn for_context(&self, context: &Context) -> ContextView {
        ContextView::new(&self.reader, context)
    }

    /// Like [`for_context`](Self::for_context), for async code whose client has a
    /// [store](crate::stores). It does the lookups here, so no read of the view ever blocks.
    ///
    /// Without a store it is ready at once.
    pub async fn for_context_async(&self, context: &Context) -> ContextView {
        ContextView::looked_up(&self.reader, context).await
    }

    /// Evaluates every flag for a context. This runs no hooks and records no events.
    pub fn all_flags(&self, context: &Context, options: AllFlagsOptions) -> AllFlags {
        self.for_context(context).all_flags(options)
    }

    /// Writes the JSON that a browser SDK starts from. It has only the flags that are marked for
    /// client-side SDKs, and is safe inside a `<script>` element.
    ///
    /// ```
    /// use flagkeel::{Client, Context};
    ///
    /// fn script(client: &Client, user: &Context) -> String {
    ///     format!("<script>window.flags = {};</script>", client.bootstrap_json(user))
    /// }
    /// ```
    pub fn bootstrap_json(&self, context: &Context) -> String {
        self.for_context(context).bootstrap_json()
    }

    /// Follows the flags that one kind of SDK may see, for a server that evaluates them on behalf
    /// of browsers or phones. It is empty until its first [`catch_up`](VisibleFlags::catch_up).
    pub fn visible_flags(&self, to: SdkKind) -> VisibleFlags {
        VisibleFlags::new(&self.reader, to)
    }

    /// Reads a migration flag. Returns the stage, and a tracker for one operation at that stage.
    ///
    /// A value that is not a stage's name gives `default`.
    ///
    /// ```
    /// use flagkeel::migration::{Operation, Stage};
    /// use flagkeel::{Client, Context};
    ///
    /// fn read(client: &Client, user: &Context) {
    ///     let (stage, tracker) = client.migration_variation("orders-db", user, Stage::Off);
    ///     let origin = stage.authoritative();
    ///     // Read from `origin` here.
    ///     tracker.invoked(origin);
    ///     tracker.finish(Operation::Read);
    /// }
    /// ```
    pub fn migration_variation(
        &self,
        key: &str,
        context: &Context,
        default: Stage,
    ) -> (Stage, Tracker) {
        Tracker::start(&self.reader, key, context, default)
    }
}

/// # Following changes
impl Client {
    /// Streams the key of each flag whose definition changes, or that depends on a flag or segment
    /// that does. Its value may well be the same.
    pub fn flag_changes(&self) -> FlagChanges {
        FlagChanges::new(&self.reader)
    }

    /// Streams each change of the flags and segments that are served, as the JSON text that was
    /// received. It is for keeping a copy of them, or passing them on.
    ///
    /// The first update has everything, and comes as soon as there are flags of any origin.
    /// The client's own overrides are left out.
    ///
    /// ```
    /// use std::collections::HashMap;
    ///
    /// async fn mirror(client: &flagkeel::Client) {
    ///     let mut copy = HashMap::new();
    ///     let mut updates = client.updates();
    ///     while let Some(update) = updates.changed().await {
    ///         if update.is_full() {
    ///             copy.clear();
    ///         }
    ///         for item in update.changes() {
    ///             let id = (item.kind(), item.key().to_owned());
    ///             match item.json() {
    ///                 Some(json) => copy.insert(id, json.to_owned()),
    ///                 None => copy.remove(&id),
    ///             };
    ///         }
    ///     }
    /// }
    /// ```
    pub fn updates(&self) -> Updates {
        self.reader.dataset().subscribe(Audience::Application)
    }

    /// Follows a flag's value for one context.
    ///
    /// ```
    /// use flagkeel::{Client, Context, Flag};
    ///
    /// const WORKERS: Flag<usize> = Flag::new("workers", || 4);
    ///
    /// async fn follow(client: &Client, service: Context) {
    ///     let mut workers = client.watch(&WORKERS, service);
    ///     println!("starting {} workers", workers.current());
    ///     while let Some(change) = workers.changed().await {
    ///         println!("going from {} workers to {}", change.old, change.new);
    ///     }
    /// }
    /// ```
    pub fn watch<T>(&self, flag: &Flag<T>, context: Context) -> Watch<T>
    where
        T: DeserializeOwned + Serialize + Clone,
    {
        let default = flag.default_value();
        Watch::new(&self.reader, flag.key, context, default, flag.is_exact)
    }

    /// Like [`watch`](Self::watch), for a key that is known only at run time.
    pub fn watch_variation<T>(&self, key: &str, context: Context, default: T) -> Watch<T>
    where
        T: DeserializeOwned + Serialize + Clone,
    {
        Watch::new(&self.reader, key, context, default, false)
    }
}

/// # Analytics
impl Client {
    /// Sends a context's attributes to analytics. Reading a flag does this too, for a context that
    /// has not been seen lately.
    pub fn identify(&self, context: &Context) {
        if let Some(recorder) = self.reader.recorder() {
            recorder.identify(context);
        }
    }

    /// Records that a context did something, for metrics and experiments. This never waits.
    pub fn track(&self, event: impl Into<CustomEvent>, context: &Context) {
        self.reader.track(event.into(), context);
    }

    /// Makes a way to deliver the events of other SDKs, which holds up to `capacity` bytes of them.
    ///
    /// ```
    /// use flagkeel::reqwest::header::HeaderMap;
    ///
    /// # let client = flagkeel::testing::TestFlags::new().client();
    /// let forwarder = client.event_forwarder(64 << 20);
    /// let batch = r#"[{"kind": "custom", "key": "checkout", "creationDate": 1800000000000}]"#;
    /// forwarder.forward(&HeaderMap::new(), batch.as_bytes())?;
    /// # Ok::<(), flagkeel::ForwardError>(())
    /// ```
    pub fn event_forwarder(&self, capacity: usize) -> EventForwarder {
        EventForwarder::new(self.control.delivery.clone(), capacity)
    }

    /// The same for browsers' events, which go out under the environment's client-side ID.
    ///
    /// Anyone can send such events, so they have a delivery of their own, with its own failures and
    /// [counts](EventForwarder::stats). [`close`](Self::close) waits for it, and `flush` does not.
    /// A later call gives the same forwarder. The events that it holds keep their ID, and go under the
    /// new one only if the service refuses theirs.
    ///
    /// # Errors
    ///
    /// If the ID is empty or has other characters than `A-Z a-z 0-9 . _ -`, or the client is closed.
    pub fn browser_event_forwarder(
        &self,
        client_id: &str,
        capacity: usize,
    ) -> Result<EventForwarder, ConfigError> {
        let delivery = self.control.delivery.as_ref();
        EventForwarder::of_front_end(delivery, Platform::Browser, client_id, capacity)
    }

    /// Like [`browser_event_forwarder`](Self::browser_event_forwarder), for the events of SDKs that
    /// use the mobile key.
    ///
    /// # Errors
    ///
    /// If the key is empty or has other characters than `A-Z a-z 0-9 . _ -`, or the client is closed.
    pub fn mobile_event_forwarder(
        &self,
        mobile_key: &str,
        capacity: usize,
    ) -> Result<EventForwarder, ConfigError> {
        let delivery = self.control.delivery.as_ref();
        EventForwarder::of_front_end(delivery, Platform::Mobile, mobile_key, capacity)
    }

    /// Asks the service for the clicks and page views that browsers with this client-side ID report,
    /// for a gateway that serves them. It is a JSON list, which is empty if there is no service or the
    /// client is closed.
    ///
    /// # Errors
    ///
    /// If the service gives no such list. The request has no SDK key, and is not tried again.
    pub async fn browser_goals(&self, client_id: &str) -> Result<Vec<u8>, SourceError> {
        match self.control.goals.upgrade() {
            Some(goals) => goals.fetch(client_id).await,
            None => Ok(b"[]".into()),
        }
    }
}

/// # Operating
impl Client {
    /// How the data system is doing now, and how fresh the flags are. It never blocks.
    pub fn status(&self) -> Status {
        self.control.status.status()
    }

    /// The status now, and then after each change.
    pub fn status_changes(&self) -> StatusChanges {
        self.control.status.changes()
    }

    /// The latest changes of the flags, segments and overrides that are served, oldest first.
    ///
    /// It keeps 1,000 entries: at most 100 of one burst, and 50 of one item. A large transfer is
    /// described in the background, so its entries may come a moment after it is served.
    ///
    /// ```
    /// let flags = flagkeel::testing::TestFlags::new();
    /// let client = flags.set("limit", 25).client();
    /// flags.set("limit", 50);
    /// assert_eq!(&*client.history().pop().unwrap().summary, "fallthrough: 25, now 50");
    /// ```
    pub fn history(&self) -> Vec<HistoryEntry> {
        self.reader.dataset().history.entries()
    }

    /// The part of the [`history`](Self::history) that can bear on one flag: its own entries, those
    /// of the prerequisites and segments that it reaches or used to reach, and those of no one item.
    pub fn history_of(&self, flag: &str) -> Vec<HistoryEntry> {
        self.reader.dataset().history_of(flag)
    }

    /// What has become of analytics events. All is zero if events are off.
    pub fn event_stats(&self) -> EventStats {
        self.control
            .delivery
            .as_ref()
            .map(DeliveryHandle::stats)
            .unwrap_or_default()
    }

    /// The service's ID of the environment that the SDK key opens, once it or the cache file has said.
    pub fn environment_id(&self) -> Option<String> {
        self.control.key.load().environment_id().as_deref().cloned()
    }

    /// The hash that lets a browser SDK in secure mode evaluate flags for `context`.
    pub fn secure_mode_hash(&self, context: &Context) -> String {
        secure_mode_hash(&self.control.key.load(), context)
    }

    /// Ends every park and retry wait, of sources and of event delivery, and goes back to the
    /// first synchronizer. Call it when the cause of a failure has been fixed.
    ///
    /// A wait that a server asked for, with `Retry-After` or a directive, still holds.
    pub fn retry_now(&self) {
        self.control.restart(Command::RetryNow);
        self.control
            .delivery
            .iter()
            .for_each(DeliveryHandle::retry_now);
    }

    /// Changes the SDK key, and tries every source again with it at once.
    ///
    /// The key may be another environment's, so the flags held are served, but count as stale,
    /// until a full set arrives. Events already recorded stay with the old key's environment.
    ///
    /// # Errors
    ///
    /// If the key is empty or cannot be sent in a header. The old one then stays.
    pub fn set_sdk_key(&self, sdk_key: impl AsRef<str>) -> Result<(), ConfigError> {
        self.set_sdk_keys(sdk_key, [""; 0])
    }

    /// Like [`set_sdk_key`](Self::set_sdk_key), and replaces the
    /// [further keys](crate::ClientBuilder::accept_keys) of the environment too.
    ///
    /// If any key stays in use, as in `set_sdk_keys(new, [old])`, this is a rotation. No event is then
    /// lost, and the cache file opens under the new key at once, even if the service is down.
    ///
    /// While the old key is among the further ones, the new one must open the same environment.
    /// Events go with the old key until the service has said so. If it names another environment,
    /// the flags are kept, and the status has the error.
    ///
    /// # Errors
    ///
    /// If a key is empty or cannot be sent in a header. The old ones then stay.
    pub fn set_sdk_keys(
        &self,
        sdk_key: impl AsRef<str>,
        accept_keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), ConfigError> {
        let accepted = accept_keys.into_iter().map(|it| SdkKey::parse(it.as_ref()));
        let accepted: Vec<_> = accepted.collect::<Result<_, _>>()?;
        self.control
            .set_keys(SdkKey::parse(sdk_key.as_ref())?, &accepted, false);
        Ok(())
    }

    /// Makes a flag give `value` to everyone, in this process, whatever the service says.
    ///
    /// It holds from the next read, even if the client has no flags yet. Flags that have this one
    /// as a prerequisite follow it. [`Detail::is_override`](crate::Detail::is_override) tells of
    /// it. Reads of it and of those flags are only counted in the summary, apart from other reads,
    /// so they cannot skew an experiment.
    pub fn set_override(&self, key: &str, value: impl Into<Value>) {
        let mut changes = ChangeSet::partial();
        changes.put(
            ItemKind::Flag,
            key,
            &constant_flag(&cut_short(value.into())),
        );
        self.reader.dataset().edit_overrides(Layer::Code, &changes);
    }

    /// Takes back a [`set_override`](Self::set_override).
    pub fn clear_override(&self, key: &str) {
        let mut changes = ChangeSet::partial();
        changes.delete(ItemKind::Flag, key, 0);
        self.reader.dataset().edit_overrides(Layer::Code, &changes);
    }

    /// The flag that each of the client's own overrides stands for, by key, in wire format.
    /// It is for passing them on beside [`updates`](Self::updates), and
    /// [`flag_changes`](Self::flag_changes) tells of a change.
    pub fn override_definitions(&self) -> BTreeMap<String, Value> {
        self.reader.dataset().override_definitions(ItemKind::Flag)
    }

    /// The same for the segments of the [overrides file](crate::ClientBuilder::overrides_file).
    pub fn segment_override_definitions(&self) -> BTreeMap<String, Value> {
        self.reader
            .dataset()
            .override_definitions(ItemKind::Segment)
    }

    /// How the big segment store was doing when it was last polled, or `None` if there is none.
    ///
    /// It waits only if the first poll is still under way.
    pub async fn big_segment_store_status(&self) -> Option<BigSegmentStoreStatus> {
        Some(self.reader.lookups().big_segments.as_ref()?.status().await)
    }

    /// The first such status, and then each change. A slow listener gets the latest.
    pub fn big_segment_store_status_changes(
        &self,
    ) -> impl Stream<Item = BigSegmentStoreStatus> + Send + Unpin + use<> {
        let changes = self
            .reader
            .lookups()
            .big_segments
            .as_ref()
            .map(|store| store.status_changes());
        stream::iter(changes).flatten().boxed()
    }
}

/// # Closing
impl Client {
    /// Sends the events recorded so far, and waits for the service to take them.
    ///
    /// # Errors
    ///
    /// If they are not all delivered within the [close timeout](crate::ClientBuilder::close_timeout),
    /// in which case they are kept and retried, or if events were lost since the last flush.
    pub async fn flush(&self) -> Result<(), FlushError> {
        let control = &self.control;
        match &control.delivery {
            Some(delivery) => {
                delivery
                    .flush(self.reader.dataset().clock().now(), control.time_limit())
                    .await
            }
            None => Ok(()),
        }
    }

    /// Like [`flush`](Self::flush), for code that is not async.
    pub fn flush_blocking(&self) -> Result<(), FlushError> {
        block_on(self.flush())
    }

    /// Stops the sources, delivers the last events and writes the cache file, all within the
    /// [close timeout](crate::ClientBuilder::close_timeout). It closes every clone of this handle.
    ///
    /// The flags held can still be read afterwards. Closing twice is fine.
    ///
    /// # Errors
    ///
    /// If events were lost since the last flush. The client is closed all the same.
    pub async fn close(&self) -> Result<(), FlushError> {
        let control = &self.control;
        control.shutdown.release();
        within(control.time_limit(), control.finished.released()).await;
        // The background work does this as it ends, unless the application's code has it stuck.
        if !control.status.is_inherited() {
            control.status.report(StatusEvent::Stopped(None));
            self.reader.dataset().close();
        }
        control
            .delivery
            .as_ref()
            .map_or(Ok(()), DeliveryHandle::final_outcome)
    }

    /// Like [`close`](Self::close), but the events that wait are handed to the forwarder of the
    /// client that replaces this one, which must be of the same environment. They keep their
    /// key and their payload IDs, so the service counts none twice, and are taken past its capacity.
    /// Browsers' and phones' events go to that client's forwarder for them, or are delivered if it has none.
    ///
    /// # Errors
    ///
    /// If events were lost since the last flush, as they are if `successor` is closed.
    pub async fn close_into(&self, successor: &EventForwarder) -> Result<(), FlushError> {
        if let Some(delivery) = &self.control.delivery {
            delivery.set_successor(successor.clone());
        }
        self.close().await
    }

    /// Like [`close`](Self::close), for code that is not async.
    pub fn close_blocking(&self) -> Result<(), FlushError> {
        block_on(self.close())
    }
}
