use inbrowser_contract::{ErrorCode, sse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// What a relay sends for `log` from event `from`, with a ping before each event.
fn serve(log: &[String], from: usize, ending: &str) -> Vec<u8> {
    let frame = |(id, json): (u64, &String)| sse::PING.to_owned() + &sse::encode(Some(id), json);
    let frames: String = (0..).zip(log).skip(from).map(frame).collect();
    [sse::STREAM_OPEN, &frames, sse::DONE].concat().replace('\n', ending).into_bytes()
}

fn steps(from: u32, stream: &str) -> (Vec<Step>, u32) {
    let mut cursor = Cursor::new(from);
    (cursor.read(stream.as_bytes()).unwrap(), cursor.offset())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Each connection is cut at a random byte, and may replay events from before the offset.
    #[test]
    fn any_cuts_give_each_event_once_and_in_order(
        log in prop::collection::vec("[a-z{}\":é你👩]{1,12}", 0..12),
        connections in prop::collection::vec((0..300_usize, 0..3_usize), 0..20),
        read_size in 1..60_usize,
        ending in prop::sample::select(&["\n", "\r\n", "\r"]),
    ) {
        let mut cursor = Cursor::new(0);
        let mut seen = Vec::new();
        for (cut, replayed) in connections.into_iter().chain([(usize::MAX, 0)]) {
            let mut bytes = serve(&log, (cursor.offset() as usize).saturating_sub(replayed), ending);
            bytes.truncate(cut);
            seen.extend(bytes.chunks(read_size).flat_map(|read| cursor.read(read).unwrap()));
            if seen.last() == Some(&Step::Done) {
                break;
            }
            cursor.reconnect();
        }
        seen.retain(|step| *step != Step::Ping);
        let expected: Vec<_> = log.into_iter().map(Step::Event).chain([Step::Done]).collect();
        prop_assert_eq!(seen, expected);
    }

    #[test]
    fn only_failures_online_and_in_a_row_use_up_the_attempts(
        history in prop::collection::vec(0..4, 0..60),
        max_attempts in 0..5_u32,
    ) {
        let mut retries = Retries::new(max_attempts, 300);
        let mut in_a_row = 0;
        for happening in history {
            let wait = match happening {
                0 => {
                    in_a_row = 0;
                    retries.heard();
                    continue;
                }
                1 => retries.after(Remedy::Reconnect, true, 0.5),
                2 => retries.after(Remedy::Wait(0), false, 0.5),
                _ => {
                    in_a_row += 1;
                    retries.after(Remedy::Wait(0), true, 0.5)
                }
            };
            prop_assert_eq!(wait.is_none(), in_a_row > max_attempts);
            let Some(wait) = wait else { break };
            prop_assert!(wait <= 10_000 && (wait == 0) == (happening == 1));
        }
    }
}

#[test]
fn nothing_is_read_past_a_gap() {
    assert_eq!(steps(0, "id: 1\ndata: b\n\nid: 0\ndata: a\n\n"), (vec![Step::Gap], 0));
}

#[test]
fn events_without_ids_are_counted() {
    assert_eq!(steps(4, ": stream-open\n\ndata: a\n\n"), (vec![Step::Event("a".into())], 5));
}

#[test]
fn another_servers_stream_neither_moves_the_offset_nor_ends_the_job() {
    for stream in ["data: a\n\n", sse::DONE] {
        assert_eq!(steps(4, stream), (vec![Step::Gap], 4));
    }
}

#[test]
fn the_opening_comment_is_no_ping() {
    assert_eq!(steps(0, sse::STREAM_OPEN).0, []);
    assert_eq!(steps(0, &[sse::STREAM_OPEN, sse::PING].concat()).0, [Step::Ping]);
}

#[test]
fn ten_minutes_offline_use_up_nothing() {
    let mut retries = Retries::new(1, 300);
    let mut waited_ms = 0;
    while waited_ms < 600_000 {
        waited_ms += retries.after(Remedy::Wait(0), false, 0.0).unwrap();
    }
    assert!(retries.after(Remedy::Wait(0), true, 0.0).is_some());
}

#[test]
fn headers_are_refreshed_once_for_each_expiry() {
    let mut retries = Retries::new(9, 300);
    assert_eq!(retries.after(Remedy::FreshHeaders, true, 0.0), Some(0));
    retries.accepted();
    assert_eq!(retries.after(Remedy::FreshHeaders, true, 0.0), Some(0));
    assert_eq!(retries.after(Remedy::FreshHeaders, true, 0.0), None);
}

fn refusal(status: u16, code: Option<ErrorCode>) -> Refusal {
    Refusal { status, code, retry_after_ms: 7000, ..Refusal::default() }
}

#[test]
fn passing_statuses_are_retried_no_sooner_than_asked_unless_marked_as_lasting() {
    let wait =
        |refusal: Refusal| Retries::new(9, 300).after(Setback::from(refusal).remedy, true, 0.0);
    for status in [408, 429, 500, 502, 503] {
        assert_eq!(wait(refusal(status, None)), Some(7000));
        assert_eq!(wait(Refusal { lasting: true, ..refusal(status, None) }), None);
    }
    for status in [400, 403, 404, 409, 413, 416] {
        assert_eq!(wait(refusal(status, Some(ErrorCode::BadRequest))), None);
    }
}

#[test]
fn no_status_ends_a_job_without_the_relays_code() {
    for status in 100..600 {
        let bare = Setback::from(refusal(status, None));
        assert!(!bare.job_is_gone() && !bare.start_is_invalid(), "{status}");
        assert!(!Setback::from(refusal(status, Some(ErrorCode::NotFound))).job_is_gone());
        let gone = |code| {
            let message = Some(setback::NO_SUCH_JOB.into());
            Setback::from(Refusal { message, ..refusal(status, Some(code)) }).job_is_gone()
        };
        assert_eq!(gone(ErrorCode::NotFound), status == 404);
        assert!(!gone(ErrorCode::BadRequest) && !gone(ErrorCode::LogLost));
    }
}

#[test]
fn a_strangers_answer_is_doubted_briefly_until_the_relay_has_been_reached() {
    let doubts = |mut retries: Retries| {
        std::iter::from_fn(|| retries.after(Remedy::Doubt, true, 0.0)).count()
    };
    let mut reached = Retries::new(20, 300);
    reached.accepted();
    assert_eq!([doubts(Retries::new(20, 300)), doubts(reached)], [5, 20]);
}
