//! A page's records of one session: how far its handshake has come, and which calls wait for replies.

use std::mem;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use inbrowser_contract::Failure;
use inbrowser_contract::engine::EngineEvent;

use super::frame::{Outcome, SESSION_FAILED, Seq, ToPage, ToWorker};
use crate::emitter::{Identity, Notice};

#[derive(Debug, PartialEq)]
pub enum Reply {
    Ack(Option<Outcome>),
    Event(EngineEvent),
}

/// A call's replies. They end after an `ack`, a `reject` or an `event-end`.
pub type Replies = UnboundedReceiver<Result<Reply, Failure>>;

/// What a frame from the worker asks of the stub.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Send `init` again, since the host was installed after the first.
    Greet,
    /// The host has answered. Post the frames that waited.
    Open(Identity, Vec<ToWorker>),
    Emit(Notice),
    Fail(Failure),
}

enum Phase {
    /// Frames wait, because a host that is not installed yet would miss them.
    Greeting {
        outbox: Vec<ToWorker>,
    },
    Open,
    /// For good: a later call needs a new session.
    Ended(Failure),
}

pub struct Connection {
    phase: Phase,
    calls: Vec<(Seq, UnboundedSender<Result<Reply, Failure>>)>,
    last_seq: Seq,
}

impl Connection {
    /// A session whose `init` has been sent.
    pub fn new() -> Self {
        Self { phase: Phase::Greeting { outbox: Vec::new() }, calls: Vec::new(), last_seq: 0 }
    }

    pub fn is_greeting(&self) -> bool {
        matches!(self.phase, Phase::Greeting { .. })
    }

    /// Why the session has ended, if it has.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.phase {
            Phase::Ended(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn start_call(&mut self) -> (Seq, Replies) {
        self.last_seq += 1;
        let (sender, replies) = mpsc::unbounded();
        self.calls.push((self.last_seq, sender));
        (self.last_seq, replies)
    }

    /// Forgets a call. Says whether it still waited for a reply.
    pub fn end_call(&mut self, seq: Seq) -> bool {
        let before = self.calls.len();
        self.calls.retain(|(known, _)| *known != seq);
        self.calls.len() < before
    }

    /// Gives `frame` back if it is to be posted now.
    pub fn send(&mut self, frame: ToWorker) -> Option<ToWorker> {
        match &mut self.phase {
            Phase::Greeting { outbox } => outbox.push(frame),
            Phase::Open => return Some(frame),
            Phase::Ended(_) => {}
        }
        None
    }

    pub fn receive(&mut self, frame: ToPage) -> Option<Action> {
        let action = match frame {
            ToPage::Hello => self.is_greeting().then_some(Action::Greet),
            ToPage::InitAck(identity) => self.open().map(|outbox| Action::Open(identity, outbox)),
            ToPage::State { value, error } => Some(Action::Emit(Notice::State(value, error))),
            ToPage::Load { value } => Some(Action::Emit(Notice::Load(value))),
            ToPage::Reject { seq: SESSION_FAILED, message, code } => {
                Some(Action::Fail(Failure { code, message }))
            }
            ToPage::Reject { seq, message, code } => {
                self.reply(seq, Err(Failure { code, message }));
                self.end_call(seq);
                None
            }
            ToPage::Ack { seq, value } => {
                self.reply(seq, Ok(Reply::Ack(value)));
                self.end_call(seq);
                None
            }
            ToPage::Event { seq, event } => {
                self.reply(seq, Ok(Reply::Event(event)));
                None
            }
            ToPage::EventEnd { seq } => {
                self.end_call(seq);
                None
            }
        };
        // An ended session listens only for the reply to its `dispose`.
        action.filter(|_| self.failure().is_none())
    }

    /// Ends the session, and fails its calls. False if it had already ended.
    pub fn end(&mut self, failure: &Failure) -> bool {
        if self.failure().is_some() {
            return false;
        }
        self.phase = Phase::Ended(failure.clone());
        for (_, sender) in self.calls.drain(..) {
            let _ = sender.unbounded_send(Err(failure.clone()));
        }
        true
    }

    fn open(&mut self) -> Option<Vec<ToWorker>> {
        let Phase::Greeting { outbox } = &mut self.phase else { return None };
        let outbox = mem::take(outbox);
        self.phase = Phase::Open;
        Some(outbox)
    }

    /// A reply to a call that was aborted finds nobody.
    fn reply(&self, seq: Seq, reply: Result<Reply, Failure>) {
        if let Some((_, sender)) = self.calls.iter().find(|(known, _)| *known == seq) {
            let _ = sender.unbounded_send(reply);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use inbrowser_contract::engine::EngineState;

    use super::*;

    fn init_ack() -> ToPage {
        ToPage::InitAck(Identity::default())
    }

    fn opened() -> Connection {
        let mut connection = Connection::new();
        connection.receive(init_ack());
        connection
    }

    fn token(text: &str) -> EngineEvent {
        EngineEvent::Token { text: text.into() }
    }

    /// All the replies of a call that has ended.
    fn all(replies: Replies) -> Vec<Result<Reply, Failure>> {
        replies.collect().now_or_never().expect("the call has ended")
    }

    #[test]
    fn frames_wait_in_order_until_the_host_answers() {
        let mut connection = Connection::new();
        let frames = || [ToWorker::EnsureReady { seq: 1 }, ToWorker::EnsureReadyAbort { seq: 1 }];
        assert_eq!(frames().map(|frame| connection.send(frame)), [None, None]);
        let open = Action::Open(Identity::default(), frames().into());
        assert_eq!(connection.receive(init_ack()), Some(open));
        assert_eq!(connection.receive(init_ack()), None);
        assert_eq!(frames().map(|frame| connection.send(frame)), frames().map(Some));
    }

    #[test]
    fn hello_is_answered_only_during_the_handshake() {
        assert_eq!(Connection::new().receive(ToPage::Hello), Some(Action::Greet));
        assert_eq!(opened().receive(ToPage::Hello), None);
    }

    #[test]
    fn each_reply_reaches_its_own_call() {
        let mut connection = opened();
        let [(1, answer), (2, count), (3, refused)] = [(); 3].map(|()| connection.start_call())
        else {
            panic!("calls count from 1");
        };
        for frame in [
            ToPage::Event { seq: 1, event: token("a") },
            ToPage::reject(3, Failure::aborted()),
            ToPage::Ack { seq: 2, value: Some(Outcome::Count(43)) },
            ToPage::Event { seq: 7, event: token("for nobody") },
            ToPage::Event { seq: 1, event: token("b") },
            ToPage::EventEnd { seq: 1 },
        ] {
            assert!(connection.has_calls());
            assert_eq!(connection.receive(frame), None);
        }
        assert!(!connection.has_calls());
        assert_eq!(all(answer), ["a", "b"].map(|text| Ok(Reply::Event(token(text)))));
        assert_eq!(all(count), [Ok(Reply::Ack(Some(Outcome::Count(43))))]);
        assert_eq!(all(refused), [Err(Failure::aborted())]);
    }

    #[test]
    fn only_an_unanswered_call_needs_an_abort() {
        let mut connection = opened();
        let [(answered, _), (waiting, _)] = [(); 2].map(|()| connection.start_call());
        connection.receive(ToPage::EventEnd { seq: answered });
        assert_eq!([answered, waiting].map(|seq| connection.end_call(seq)), [false, true]);
    }

    #[test]
    fn a_session_ends_once_and_fails_its_calls() {
        let mut connection = Connection::new();
        let (_, replies) = connection.start_call();
        let failure = Failure::incomplete();
        let reject = ToPage::reject(SESSION_FAILED, failure.clone());
        assert_eq!(connection.receive(reject), Some(Action::Fail(failure.clone())));
        assert_eq!([connection.end(&failure), connection.end(&Failure::aborted())], [true, false]);
        assert_eq!(connection.failure(), Some(&failure));
        assert_eq!(all(replies), [Err(failure)]);
    }

    #[test]
    fn an_ended_session_hears_only_the_reply_to_its_dispose() {
        let mut connection = Connection::new();
        connection.end(&Failure::aborted());
        let (seq, replies) = connection.start_call();
        let ready = ToPage::State { value: EngineState::Ready, error: None };
        for frame in [ToPage::Hello, init_ack(), ready, ToPage::Ack { seq, value: None }] {
            assert_eq!(connection.receive(frame), None);
        }
        assert_eq!(connection.send(ToWorker::EnsureReady { seq }), None);
        assert_eq!(all(replies), [Ok(Reply::Ack(None))]);
    }
}
