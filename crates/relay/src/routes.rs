//! The three routes, on the `http` crate's types so that axum and JavaScript share them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use http::header::ALLOW;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use inbrowser_contract::{ErrorCode, Failure, before};

use crate::feed::{Feed, Flow};
use crate::reader::Reader;
use crate::reply::{self, Refusal, Reply};
use crate::runtime::sleep;
use crate::store::{NewJob, Status};
use crate::{Body, Id, Level, Provider, Relay, claim, follow, hosts, start};

/// How long a cancel waits for its terminal event to be stored.
const CANCEL_WAIT: Duration = Duration::from_secs(3);
/// In place of an id, this cancels the job of the request's `Idempotency-Key`.
const BY_KEY: &str = "by-key";

impl Relay {
    /// Answers any request, by its method and path.
    pub async fn handle<E>(
        &self,
        head: &Parts,
        body: impl Stream<Item = Result<Bytes, E>>,
    ) -> Response<Body> {
        let job_path = self.0.options.job_path();
        let rest = head.uri.path().strip_prefix(&job_path).unwrap_or("elsewhere");
        let allowed = match (head.method.as_str(), &rest.split('/').collect::<Vec<_>>()[..]) {
            ("POST", [""] | ["", ""]) => return self.start(head, body).await,
            ("GET", ["", id, "stream"]) => return self.stream(head, id, None).await,
            ("DELETE", ["", id]) => return self.cancel(head, id).await,
            (_, [""]) => "POST",
            (_, ["", _, "stream"]) => "GET",
            (_, ["", _]) => "DELETE",
            _ => {
                let message = format!("There is no such route. Jobs start at POST {job_path}.");
                return Refusal::bad(message).with_status(StatusCode::NOT_FOUND).into();
            }
        };
        let refusal = Refusal::bad(format!("Use {allowed} on this path."));
        let mut reply = Reply::from(refusal.with_status(StatusCode::METHOD_NOT_ALLOWED));
        reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        reply
    }

    /// Starts a job. The extensions of a 201 hold its [`Id`].
    pub async fn start<E>(
        &self,
        head: &Parts,
        body: impl Stream<Item = Result<Bytes, E>>,
    ) -> Response<Body> {
        let started = async { start::start(&self.0, self.caller(head).await?, head, body).await };
        started.await.map_or_else(Reply::from, reply::created)
    }

    /// Streams a job's events. `from` stands in for the query parameter of that name.
    pub async fn stream(&self, head: &Parts, id: &str, from: Option<&str>) -> Response<Body> {
        self.try_stream(head, id, from).await.unwrap_or_else(Reply::from)
    }

    /// Cancels a job, wherever it runs.
    pub async fn cancel(&self, head: &Parts, id: &str) -> Response<Body> {
        self.try_cancel(head, id).await.map_or_else(Reply::from, |()| reply::no_content())
    }

    async fn try_stream(
        &self,
        head: &Parts,
        id: &str,
        from: Option<&str>,
    ) -> Result<Reply, Refusal> {
        let caller = self.caller(head).await?;
        let last_seen = header(head, "last-event-id").filter(|last| !last.is_empty());
        let from = match (last_seen, from.or_else(|| query(head, "from"))) {
            (Some(last), _) => offset("Last-Event-ID", last)?.saturating_add(1),
            (None, Some(from)) => offset("from", from)?,
            (None, None) => 0,
        };
        let feed = self.feed(job_id(id)?, caller, from).await?;
        if last_seen.is_some() && feed.flow() == Flow::Ended && from == feed.len() {
            return Ok(reply::no_content());
        }
        Ok(reply::events(Reader::new(&self.0, feed, from)?.frames()))
    }

    async fn feed(&self, id: Id, caller: Option<String>, from: u32) -> Result<Arc<Feed>, Refusal> {
        // A reader that is ahead may come from an instance that saw the latest commit first.
        if let Some(job) = self.0.job(id)
            && job.feed.owner == caller
            && from <= job.feed.len()
        {
            return Ok(Arc::clone(&job.feed));
        }
        let status = self.status(id, caller).await?;
        if from > status.len {
            let message = format!("This job has only {} events. Start a new one.", status.len);
            return Err(Refusal::new(ErrorCode::LogLost, message));
        }
        let (feed, new) = self.0.feeds.open(id, status);
        if self.0.has_stopped() {
            return Err(Refusal::shutting_down());
        }
        if new && feed.flow() == Flow::Open {
            follow::start(&self.0, &feed);
        }
        Ok(feed)
    }

    async fn try_cancel(&self, head: &Parts, id: &str) -> Result<(), Refusal> {
        let caller = self.caller(head).await?;
        let id = if id == BY_KEY { self.job_of_key(head, &caller).await? } else { job_id(id)? };
        let message = "The job was cancelled. Start a new one to get an answer.";
        let cancelled = Failure::new(ErrorCode::Cancelled, message);
        if let Some(job) = self.0.job(id).filter(|job| job.feed.owner == caller) {
            job.end(&self.0, &cancelled.into());
            let stored = before(sleep(CANCEL_WAIT), job.retired()).await;
            return stored.ok_or_else(Refusal::store_failed);
        }
        if !self.status(id, caller).await?.ended {
            self.0.end_in_store(&[id], cancelled).await?;
        }
        Ok(())
    }

    /// If no start has used the key, this makes an empty job, which a late one then finds cancelled.
    async fn job_of_key(&self, head: &Parts, owner: &Option<String>) -> Result<Id, Refusal> {
        // Whoever can start no job here may not fill the store in this way either.
        let options = &self.0.options;
        let open_to_all = options.providers.values().any(Provider::needs_callers_key);
        if !open_to_all && !hosts::is_guarded(head, options, owner.as_deref()) {
            return Err(hosts::refusal());
        }
        let claim = claim::of(head, owner.as_deref(), None)?;
        claim.ok_or_else(|| Refusal::bad("Send the start's `Idempotency-Key`."))?;
        let (id, provider, model) = (claim::new_id(claim)?, String::new(), String::new());
        let job = NewJob { id, provider, model, owner: owner.clone(), claim };
        let created = options.store.create(job, options.limits.lease_ms.0).await;
        Ok(self.0.observe(created)?.map_or(id, |earlier| earlier.job))
    }

    async fn status(&self, id: Id, caller: Option<String>) -> Result<Status, Refusal> {
        let status = self.0.observe(self.0.options.store.status(id).await)?;
        status.filter(|status| status.owner == caller).ok_or_else(Refusal::no_such_job)
    }

    /// Lets a request in, and names its caller if the relay tells callers apart.
    async fn caller(&self, head: &Parts) -> Result<Option<String>, Refusal> {
        let options = &self.0.options;
        if options.allowed_hosts.is_some() && !hosts::is_allowed(head, options) {
            return Err(hosts::refusal());
        }
        let Some(authorize) = &options.authorize else { return Ok(None) };
        match authorize(head).await {
            Ok(Some(caller)) if !caller.is_empty() => Ok(Some(caller)),
            Ok(_) => {
                let message = "The relay does not know who you are. Send valid credentials.";
                Err(Refusal::new(ErrorCode::Unauthorized, message))
            }
            Err(cause) => {
                self.0.log(Level::Error, "`authorize` failed", None, &self.0.redact(cause, ""));
                let message = "The relay could not check who you are. See its log.";
                Err(Refusal::new(ErrorCode::Internal, message))
            }
        }
    }
}

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name).map(|value| value.to_str().unwrap_or("\u{fffd}"))
}

fn query<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn job_id(text: &str) -> Result<Id, Refusal> {
    if text.is_empty() {
        let message = "The job's id is missing. Put it in the path, and in an adapter's route name \
                       it as `jobIdParam` does.";
        return Err(Refusal::bad(message));
    }
    Id::parse(text).ok_or_else(Refusal::no_such_job)
}

fn offset(name: &str, text: &str) -> Result<u32, Refusal> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Refusal::bad(format!("Fix `{name}`: it must be a whole number, 0 or more.")));
    }
    // Too many digits is beyond any log.
    Ok(text.parse().unwrap_or(u32::MAX))
}
