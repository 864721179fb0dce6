//! A host's records: its sessions, the engines that they share, and the calls that each is running.

use futures::future::{AbortHandle, AbortRegistration};
use inbrowser_contract::engine::EngineState;
use serde_json::Value;

use super::frame::Seq;
use super::status::Status;
use crate::emitter::Notice;

/// Never used twice, so the last notices of a disposed engine reach nobody.
pub type EngineId = u32;

/// Every engine here has at least one session. `E` is a handle to an engine.
pub struct Sessions<E> {
    engines: Vec<Hosted<E>>,
    last_engine_id: EngineId,
}

struct Hosted<E> {
    id: EngineId,
    options: Value,
    engine: E,
    status: Status,
    /// The oldest first.
    sessions: Vec<Session>,
}

struct Session {
    id: String,
    calls: Vec<Call>,
}

/// A call that is running. Dropping this aborts it.
struct Call {
    seq: Seq,
    handle: AbortHandle,
}

impl Drop for Call {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

impl<E: Clone> Sessions<E> {
    pub fn new() -> Self {
        Self { engines: Vec::new(), last_engine_id: 0 }
    }

    /// Puts `session` on the engine with equal `options`, unless it already has an engine. Gives the
    /// notices that bring it up to date, or `None` if it needs a new engine.
    pub fn join(&mut self, session: &str, options: &Value) -> Option<Vec<Notice>> {
        if let Some((engine, _)) = self.locate(session) {
            return Some(self.engines[engine].status.replay());
        }
        let hosted = self.engines.iter_mut().find(|hosted| {
            hosted.options == *options && hosted.status.state() != EngineState::Disposed
        })?;
        hosted.sessions.push(Session { id: session.into(), calls: Vec::new() });
        Some(hosted.status.replay())
    }

    pub fn new_engine_id(&mut self) -> EngineId {
        self.last_engine_id += 1;
        self.last_engine_id
    }

    /// Puts `session` on a new engine.
    pub fn add(&mut self, session: &str, id: EngineId, options: Value, engine: E, status: Status) {
        let sessions = vec![Session { id: session.into(), calls: Vec::new() }];
        self.engines.push(Hosted { id, options, engine, status, sessions });
    }

    /// Records an engine's notice, and gives the sessions that must hear it.
    pub fn notify(&mut self, engine: EngineId, notice: Notice) -> Vec<String> {
        let Some(hosted) = self.engines.iter_mut().find(|hosted| hosted.id == engine) else {
            return Vec::new();
        };
        hosted.status.record(notice);
        hosted.sessions.iter().map(|session| session.id.clone()).collect()
    }

    /// Records a call, and gives its engine and what aborts it. `None` if there is no such session.
    pub fn start_call(&mut self, session: &str, seq: Seq) -> Option<(E, AbortRegistration)> {
        let (engine, session) = self.locate(session)?;
        let hosted = &mut self.engines[engine];
        let (handle, registration) = AbortHandle::new_pair();
        hosted.sessions[session].calls.push(Call { seq, handle });
        Some((hosted.engine.clone(), registration))
    }

    /// Forgets a call, and aborts it if it is still running.
    pub fn end_call(&mut self, session: &str, seq: Seq) {
        if let Some((engine, session)) = self.locate(session) {
            self.engines[engine].sessions[session].calls.retain(|call| call.seq != seq);
        }
    }

    /// Ends a session and aborts its calls. Gives its engine, to dispose, if no other session has it.
    pub fn leave(&mut self, session: &str) -> Option<E> {
        let (engine, session) = self.locate(session)?;
        self.engines[engine].sessions.remove(session);
        self.engines[engine].sessions.is_empty().then(|| self.engines.remove(engine).engine)
    }

    /// Ends every session, and gives the engines to dispose.
    pub fn leave_all(&mut self) -> Vec<E> {
        self.engines.drain(..).map(|hosted| hosted.engine).collect()
    }

    /// The one session that is asked to start a helper thread. Only a load starts threads, so a
    /// session that waits for one is preferred.
    pub fn helper_starter(&self) -> Option<&str> {
        let loading = self.engines.iter().find(|it| it.status.state() == EngineState::Loading);
        Some(&loading.or(self.engines.first())?.sessions.first()?.id)
    }

    /// The index of a session's engine, and its own among that engine's sessions.
    fn locate(&self, session: &str) -> Option<(usize, usize)> {
        self.engines.iter().enumerate().find_map(|(engine, hosted)| {
            Some((engine, hosted.sessions.iter().position(|known| known.id == session)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An engine's handle is its id.
    type Records = Sessions<EngineId>;

    /// Does what a host does for `init`, and gives the session's engine.
    fn init(records: &mut Records, session: &str, options: Value) -> EngineId {
        if records.join(session, &options).is_none() {
            let id = records.new_engine_id();
            records.add(session, id, options, id, Status::default());
        }
        records.start_call(session, 99).unwrap().0
    }

    fn call(records: &mut Records, session: &str, seq: Seq) -> AbortHandle {
        records.start_call(session, seq).unwrap().1.handle()
    }

    fn state(state: EngineState) -> Notice {
        Notice::State(state, None)
    }

    #[test]
    fn equal_options_share_an_engine_until_its_last_session_leaves() {
        let mut records = Records::new();
        let shared = init(&mut records, "a", json!({ "x": 1, "y": 2 }));
        assert_eq!(init(&mut records, "b", json!({ "y": 2, "x": 1 })), shared);
        let other = init(&mut records, "c", json!({ "x": 1 }));
        assert_ne!(other, shared);

        assert_eq!(
            ["a", "a", "b", "b"].map(|id| records.leave(id)),
            [None, None, Some(shared), None]
        );
        assert_eq!(records.leave_all(), [other]);
        assert!(records.start_call("c", 1).is_none());
    }

    #[test]
    fn a_repeated_init_changes_nothing() {
        let mut records = Records::new();
        let engine = init(&mut records, "a", json!(1));
        assert_eq!(
            [init(&mut records, "a", json!(1)), init(&mut records, "a", json!(2))],
            [engine; 2]
        );
        assert_eq!(records.leave("a"), Some(engine));
    }

    #[test]
    fn calls_of_the_same_number_in_two_sessions_end_apart() {
        let mut records = Records::new();
        init(&mut records, "a", json!(1));
        init(&mut records, "b", json!(1));
        let calls = [("a", 1), ("a", 2), ("b", 1)].map(|(id, seq)| call(&mut records, id, seq));
        let aborted = || calls.each_ref().map(AbortHandle::is_aborted);

        records.end_call("a", 1);
        assert_eq!(aborted(), [true, false, false]);
        records.leave("a");
        assert_eq!(aborted(), [true, true, false]);
        records.leave_all();
        assert_eq!(aborted(), [true; 3]);
    }

    #[test]
    fn a_notice_reaches_the_sessions_of_its_engine_and_those_that_join_later() {
        let mut records = Records::new();
        let engine = init(&mut records, "a", json!(1));
        init(&mut records, "other", json!(2));
        init(&mut records, "b", json!(1));
        assert_eq!(records.notify(engine, state(EngineState::Ready)), ["a", "b"]);
        assert_eq!(records.join("c", &json!(1)).unwrap().last(), Some(&state(EngineState::Ready)));
    }

    #[test]
    fn an_engine_that_was_left_is_not_heard_by_the_next_with_its_options() {
        let mut records = Records::new();
        let old = init(&mut records, "a", json!(1));
        records.leave("a");
        init(&mut records, "a", json!(1));
        assert!(records.notify(old, state(EngineState::Disposed)).is_empty());
    }

    #[test]
    fn an_engine_that_its_maker_disposed_is_not_joined() {
        let mut records = Records::new();
        let old = init(&mut records, "a", json!(1));
        records.notify(old, state(EngineState::Disposed));
        assert_ne!(init(&mut records, "b", json!(1)), old);
    }

    #[test]
    fn a_live_session_of_the_loading_engine_starts_its_helpers() {
        let mut records = Records::new();
        assert_eq!(records.helper_starter(), None);
        init(&mut records, "idle", json!(1));
        let engine = init(&mut records, "a", json!(2));
        init(&mut records, "b", json!(2));
        assert_eq!(records.helper_starter(), Some("idle"));
        records.notify(engine, state(EngineState::Loading));
        assert_eq!(records.helper_starter(), Some("a"));
        records.leave("a");
        assert_eq!(records.helper_starter(), Some("b"));
    }
}
